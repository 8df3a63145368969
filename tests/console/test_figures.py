"""The overview's bars, and the template editor's sample variables."""

import json

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from sendy_console.parts import charts, variables

days = st.lists(st.fixed_dictionaries({"a": st.integers(0, 10**9), "b": st.integers(0, 10**9)}), min_size=1)
paths = st.lists(st.lists(st.sampled_from("abc"), min_size=1, max_size=4).map(".".join))


@given(days)
def test_bars_stay_in_their_box_and_are_as_high_as_their_counts(counts):
    chart = charts.stacked_bars(counts, ["a", "b"])
    assert all(part.y > -1e-9 and 0 < part.x < part.x + chart.width < 100 for part in chart.parts)
    for at, day in enumerate(counts):
        height = sum(part.height for part in chart.parts if part.bar == at)
        assert height * chart.top / 100 == approx(day["a"] + day["b"])


@given(paths)
def test_samples_give_every_variable_a_value(used):
    samples = json.loads(variables.with_samples("", used))
    for path in used:
        value = samples
        for name in path.split("."):
            value = value[name]
        assert value


def test_samples_leave_given_values_and_mistakes_alone():
    assert json.loads(variables.with_samples('{"a": 1}', ["a", "b"])) == {"a": 1, "b": "[b]"}
    assert variables.with_samples("[1", ["a"]) == "[1"
