"""Liquid as Sendy speaks it, and the workers that run it."""

import asyncio
import gc
import html
import json
import multiprocessing
import subprocess
import sys
import tracemalloc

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
    return Render([[Layer("t", "", "", source)]], [Filling(0, b"{}", None, True)])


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
    [("de-ch", "ch,de,"), ("de-at", "de,de,"), ("fr", "fr,own,own"), ("den", "own,own,own"), ("", "own,own,own")],
)
def test_the_subject_and_the_pair_of_bodies_each_come_from_the_closest_locale(locale, parts):
    stored = {
        "de_CH": {"subject": "ch"},
        "fr": {"subject": "fr"},
        "de": {"subject": "de", "html": "de"},
        "": dict.fromkeys(sources.PARTS, "own"),
    }
    assert sources.in_language("t", stored, locale) == Layer("t", *parts.split(","), locale=locale)


@settings(max_examples=30)
@given(st.dictionaries(st.text(max_size=3), JSON, max_size=4))
def test_variables_are_read_from_json_as_they_were_given(variables):
    request, ignored = read({"template": {"id": "t", "variables": variables}})

    assert MessageToDict(request.template)["variables"] == variables and not ignored
    assert json.loads(read_choice(request.template).variables_json) == variables


def test_a_fingerprint_has_the_variables_in_the_form_that_stored_keys_have():
    written = b'{"b": 10.0, "a": [1e2, 2.50, -0.0, 9007199254740993, "\\u00e9"]}'
    request, _ = read(b'{"template": {"id": "T", "locale": "de_CH", "variables": %b}}' % written)

    canonical = '{"a":[100,2.5,0,"9007199254740993","é"],"b":10}'.encode()
    assert read_choice(request.template) == ("t", 0, "de-ch", canonical, written)


def test_a_long_number_keeps_its_digits():
    request, _ = read({"template": {"id": "t", "variables": {"n": 2**53 + 1}}})
    assert render("{{ n }}", **json.loads(read_choice(request.template).variables_json)) == "9007199254740993"


def test_variables_may_be_nested_only_as_deep_as_protobuf_can_carry():
    def nested(depth):
        return b'{"template": %b1%b}' % (b'{"id":' * depth, b"}" * depth)

    request, _ = read(nested(30))
    assert type(request).FromString(request.SerializeToString()) == request
    assert "nested too deeply" in refusal(nested(31))


@pytest.mark.slow
def test_a_runaway_is_ended_while_other_accounts_are_served_and_a_dead_worker_is_replaced(monkeypatch):
    async def text_of(account, source):
        try:
            [email] = (await sandbox.run(account, task(source))).emails
            return email.refusal or email.text.decode()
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
            assert "too much memory" in greedy

            for worker in multiprocessing.active_children():
                worker.kill()
            assert "again" in [await text_of("a", "again") for _ in range(2)]
        finally:
            await sandbox.close()

    monkeypatch.setattr("sendy_intake.templates.sandbox.MAX_WAIT_SECONDS", 60)
    sandbox = Sandbox()
    asyncio.run(main())


@pytest.mark.parametrize(
    "source", ["{% cycle 1" + ",1" * 500 + " %}", "{{a}}b" * 200, "{{ a" + "|f:'',1.5" * 200 + "}}"], ids=len
)
def test_the_cache_of_parsed_templates_counts_all_the_memory_that_each_takes(source):
    tracemalloc.start()
    try:
        _, counted = dialect._parsed(source)
        gc.collect()
        taken, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 20 * len(source) < taken < counted


@pytest.mark.slow
def test_a_worker_that_has_filled_up_is_replaced_before_it_serves_the_next_account(monkeypatch):
    fill = "import sys; sys.kept = [[n] for n in range(1_500_000)]"
    roomy = "{% assign s = (1..4000) | join %}{{ s | slice: 0, 1000 | replace: '', s | size }}"

    async def main():
        try:
            await asyncio.wrap_future(sandbox._pool.schedule(exec, [fill]))
            return (await sandbox.run("b", task(roomy))).emails[0].text
        finally:
            await sandbox.close()

    monkeypatch.setattr("sendy_intake.templates.sandbox.WORKERS", 1)
    monkeypatch.setattr("sendy_intake.templates.sandbox.MAX_WAIT_SECONDS", 60)
    sandbox = Sandbox()
    assert int(asyncio.run(main())) > 18_000_000


INTAKE = """
import asyncio, time
from sendy_intake.templates.sandbox import Sandbox
from sendy_intake.templates import sandbox, tasks
sandbox.WORKERS = 2
pool = Sandbox()
asyncio.run(pool.run("a", tasks.Check([])))
print("ready", flush=True)
time.sleep(120)
"""


def test_no_worker_outlives_a_killed_intake():
    with subprocess.Popen([sys.executable, "-c", INTAKE], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as intake:
        assert intake.stdout.readline() == b"ready\n"
        intake.kill()
        intake.communicate(timeout=60)  # the workers share its output, which ends only when the last has gone
