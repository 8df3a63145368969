"""Liquid as Sendy speaks it, and the workers that run it."""

import asyncio
import html
import json
import multiprocessing

import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given, settings
from hypothesis import strategies as st

from sendy_common.errors import SendyError
from sendy_intake.templates import dialect, sources
from sendy_intake.templates.choice import read_choice
from sendy_intake.templates.dialect import TemplateError
from sendy_intake.templates.sandbox import Sandbox
from sendy_intake.templates.tasks import Filling, Layer, Render
from tests.common.test_json_reader import read, refusal

ENDLESS = "{% assign n = 3 %}{% for i in (1..40) %}{% assign n = n | times: n %}{% endfor %}"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53) + 1, 2**53 - 1) | st.floats(-1e9, 1e9) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


def render(source, part="html", **variables):
    return dialect.render([Layer("t", source, source, source)], part, variables)


def task(source):
    return Render([[Layer("t", "", "", source)]], [Filling(0, b"{}", None, True, "")])


@given(st.lists(st.sampled_from([*"<>&\"' \né", "&amp;", "{{ v }}", "{% raw %}"])).map("".join))
def test_a_variable_stays_text_through_captures_and_layouts(text):
    source = "{% capture c %}{{ v }}{% endcapture %}{{ c }}"
    layers = [Layer("t", "", source, source), Layer("base", "", "[{{ content }}]", "[{{ content }}]")]
    escaped = dialect.render(layers, "html", {"v": text})

    assert not set(escaped) & set("<>\"'")
    assert html.unescape(escaped) == dialect.render(layers, "text", {"v": text}) == f"[{text}]"


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("{{ gone | default: 'there' }}", "there"),
        ("{% if gone %}a{% else %}b{% endif %}", "b"),
        ("{% if gone == blank and nothing == blank and user != blank %}a{% endif %}", "a"),
        ("[{{ nothing }}]", "[]"),
        ("{{ user.bio | safe }}", "<b>"),
        ("{{ partial }}", "yes"),
    ],
)
def test_a_template_may_allow_for_what_is_missing(source, shown):
    assert render(source, nothing=None, user={"bio": "<b>"}, partial="yes") == shown


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("\n{{ gone }}", "line 2: the variable `gone` is missing"),
        ("{{ user.name }}", "`user.name` is missing"),
        ("{{ 1 | plus: gone }}", "`gone` is missing"),
        ("{% for each in gone %}{% endfor %}", "`gone` is missing"),
        ("{{ user.__class__ }}", "`user.__class__` is missing"),
        ("{% for a in (1..999) %}{% for b in (1..999) %}{% endfor %}{% endfor %}", "100,000 turns"),
        ("{% for a in (1..9999) %}" + "x" * 999 + "{% endfor %}", "output is over 2 MB"),
        ("{% assign s = 'x' %}{% for a in (1..99) %}{% assign s = s | append: s %}{% endfor %}", "over 8 MB"),
    ],
    ids=lambda each: each[:30],
)
def test_a_failure_to_render_names_its_cause(source, said):
    with pytest.raises(TemplateError, match=said):
        render(source, user={})


@pytest.mark.parametrize(
    "fault",
    ["{% if a %}\nb", "{{ a ", "{% nope %}", "{{ a | nope }}", "{% include 'a' %}", "{% endif %}", "{% if a %}" * 30],
    ids=lambda each: each[:20],
)
def test_a_syntax_error_has_its_line(fault):
    with pytest.raises(TemplateError, match="`html` has a syntax error on line 3"):
        dialect.check("html", f"one\n{{{{ two }}}}\n{fault}")


@pytest.mark.parametrize(
    ("locale", "parts"),
    [("de-ch", "ch de own"), ("de-at", "de de own"), ("de", "de de own"), ("den", "own own own"), ("", "own own own")],
)
def test_each_part_comes_from_the_closest_locale_that_has_it(locale, parts):
    stored = {
        "de_CH": {"subject": "ch"},
        "de": {"subject": "de", "html": "de"},
        "": dict.fromkeys(sources.PARTS, "own"),
    }
    assert sources.in_language("t", stored, locale) == Layer("t", *parts.split())


@settings(max_examples=30)
@given(st.dictionaries(st.text(max_size=3), JSON, max_size=4))
def test_variables_are_read_from_json_as_they_were_given(variables):
    request, ignored = read({"template": {"id": "t", "variables": variables}})

    assert MessageToDict(request.template)["variables"] == variables and not ignored
    assert json.loads(read_choice(request.template).variables_json) == variables


def test_a_long_number_keeps_its_digits():
    request, _ = read({"template": {"id": "t", "variables": {"n": 2**53 + 1}}})
    assert render("{{ n }}", **json.loads(read_choice(request.template).variables_json)) == "9007199254740993"


def test_variables_may_be_nested_only_as_deep_as_protobuf_can_carry():
    def nested(depth):
        return b'{"template": %b1%b}' % (b'{"id":' * depth, b"}" * depth)

    request, _ = read(nested(30))
    assert type(request).FromString(request.SerializeToString()) == request
    assert "nested too deeply" in refusal(nested(31))


def test_a_runaway_is_ended_while_other_accounts_are_served_and_a_dead_worker_is_replaced():
    async def text_of(account, source):
        try:
            return (await sandbox.run(account, task(source))).emails[0].text.decode()
        except SendyError as error:
            return f"{error.name}: {error.message}"

    async def main():
        try:
            await asyncio.gather(text_of("a", "warm"), text_of("b", "warm"))
            own = asyncio.gather(*(text_of("a", source) for source in ("before", ENDLESS, "after")))
            assert await text_of("b", "other") == "other" and not own.done()
            before, runaway, after = await own
            assert (before, after) == ("before", "after")
            assert runaway.startswith("invalid_request: `template` takes over 1 s")

            greedy = await text_of("a", "{% assign s = (1..9999) | join %}{{ s | replace: '', s }}")
            assert greedy.startswith("invalid_request") and "too much memory" in greedy

            for worker in multiprocessing.active_children():
                worker.kill()
            assert "again" in [await text_of("a", "again") for _ in range(2)]
        finally:
            await sandbox.close()

    sandbox = Sandbox()
    asyncio.run(main())
