"""The overview's bars, and the template editor's sample variables."""

import json

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from sendy_console.parts import charts, variables

days = st.lists(st.fixed_dictionaries({"a": st.integers(0, 10**9), "b": st.integers(0, 10**9)}), min_size=1)


@given(days)
def test_bars_stay_in_their_box_and_are_as_high_as_their_counts(counts):
    chart = charts.stacked_bars(counts, ["a", "b"])
    assert all(part.y > -1e-9 and 0 < part.x < part.x + chart.width < 100 for part in chart.parts)
    for at, day in enumerate(counts):
        height = sum(part.height for part in chart.parts if part.bar == at)
        assert height * chart.top / 100 == approx(day["a"] + day["b"])


def test_samples_fill_the_gaps_in_the_kept_variables_and_are_not_kept_themselves():
    samples = variables.parse('{"user": {"name": "[user.name]", "age": 2}, "items": ["[items]"]}')
    shown = variables.with_samples(variables.parse('{"user": {"name": "Ada"}, "price": 1.5}'), samples)
    assert json.loads(shown) == {"user": {"name": "Ada", "age": 2}, "items": ["[items]"], "price": 1.5}
    assert "2.0" not in shown
    assert set(variables.without_samples(variables.parse(shown), samples)) == {"user", "price"}
