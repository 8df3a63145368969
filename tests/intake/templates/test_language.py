"""What templates say: escaping, null, numbers, dates and locales."""

import html
import json
from datetime import UTC, datetime, timedelta, timezone
from decimal import ROUND_HALF_UP, Decimal
from email.utils import format_datetime

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sendy_common.fields import locales
from sendy_intake.templates import dialect, sources
from sendy_intake.templates.dialect import TemplateError
from sendy_intake.templates.language import list_filters, number_filters, text_filters
from sendy_intake.templates.tasks import Layer


def render(source, variables=None, part="html", locale=""):
    """The variables pass through JSON, as a request's do."""
    dialect.check(part, source)
    layer = Layer("t", source, source, source, locale=locale)
    return dialect.render([layer], part, dialect.read_variables(json.dumps(variables or {}).encode()))


def refusal(source, variables=None):
    with pytest.raises(TemplateError) as failure:
        render(source, variables)
    return str(failure.value)


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("{{ 'https://x.example/?' | append: query | url_encode }}", "https%3A%2F%2Fx.example%2F%3Fa%3D1%26copy%3D2"),
        ("{% capture c %}{{ query }}{% endcapture %}{{ c | url_encode }}", "a%3D1%26copy%3D2"),
        ("{{ name | prepend: 'Ms ' | truncate: 20 }}", "Ms O&#39;Neil"),
        ("{{ name | append: '!' | size }}", "7"),
        ("{{ name | escape | escape | upcase }}", "O&#39;NEIL"),
        ("{{ query | escape_once }}", "a=1&amp;copy=2"),
        ("{{ 'Tom &amp; <b>Jerry</b>' | strip_html }}", "Tom &amp; Jerry"),
        ("{% capture c %}{{ name }}{% endcapture %}{% if c == name %}same{% endif %}", "same"),
        ("{% capture c %}<b>{{ tag }}</b>{% endcapture %}{{ c | strip | safe }}", "<b>&lt;i&gt;</b>"),
        ("{{ '<b>' | append: tag | safe }}", "<b>&lt;i&gt;"),
        ("{{ tag | escape | safe }}", "&lt;i&gt;"),
        ("{{ tag | append: '!' | safe }}", "<i>!"),
        ("{{ lines | newline_to_br }}", "&lt;<br />\n&gt;"),
        ("{{ list | join: '<br>' }}", "&lt;<br>&amp;"),
        ("{{ '<b>NAME</b>' | replace: 'NAME', tag }}", "<b>&lt;i&gt;</b>"),
        ("{{ 'Go <a href=x>on</a>' | truncate: 9, '' }}{{ name }}", "Go O&#39;Neil"),
        ("{% cycle tag, '<hr>' %}{% cycle tag, '<hr>' %}{% echo tag %}", "&lt;i&gt;<hr>&lt;i&gt;"),
        ("{% ifchanged %}<p>{{ tag }}{% endifchanged %}", "<p>&lt;i&gt;"),
        ("{{ 0 | date: '<b>%Y</b>' }}{{ 0 | date: tag }}", "<b>1970</b>&lt;i&gt;"),
        ("{{ list }}", "&lt;&amp;"),
    ],
)
def test_html_is_escaped_once(source, shown):
    variables = {"name": "O'Neil", "query": "a=1&copy=2", "tag": "<i>", "lines": "<\n>", "list": ["<", "&"]}
    assert render(source, variables) == shown


STEPS = [
    *(f"{name}: {argument}" for name in ("append", "prepend", "remove", "default") for argument in ("w", "'x'")),
    *(f"{name}: {pair}" for name in ("replace", "replace_first", "replace_last") for pair in ("'a', w", "w, 'a'")),
    *("capitalize", "upcase", "downcase", "strip", "lstrip", "rstrip", "squish", "strip_newlines", "strip_html"),
    *("url_encode", "url_decode", "base64_encode", "base64_encode | base64_decode", "escapejs", "size"),
    *("split: ''", "split: w", "split: ' '", "join", "join: w", "reverse", "sort_natural", "uniq", "first", "last"),
    *("slice: 1, 4", "truncate: 5", "truncate: 5, w", "truncatewords: 1, w", "remove_first: w", "remove_last: w"),
]
NASTY = st.lists(st.sampled_from([*"<>&\"' \naß", "&amp;", "&lt;", "%3C", "<b>", "{{ v }}"]), max_size=6).map("".join)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from([*STEPS, "escape"]), max_size=4), min_size=1, max_size=3), NASTY, NASTY)
def test_no_chain_of_filters_and_captures_escapes_twice_or_lets_html_through(chains, v, w):
    def source(chains):
        captures = ("{% capture v %}{{ " + " | ".join(["v", *chain]) + " }}{% endcapture %}" for chain in chains)
        return "".join(captures) + "{{ v }}"

    escaped = render(source(chains), {"v": v, "w": w})
    # In HTML, `escape` asks for what happens anyway.
    as_text = [["append: ''" if step == "escape" else step for step in chain] for chain in chains]

    assert not set(escaped) & set("<>\"'")
    assert html.unescape(escaped) == render(source(as_text), {"v": v, "w": w}, "text")


ARGUMENTS = {
    **dict.fromkeys(("append", "prepend", "remove", "remove_first", "remove_last", "split", "concat"), ": n"),
    **dict.fromkeys(("plus", "minus", "times", "divided_by", "modulo", "at_least", "at_most"), ": n"),
    **dict.fromkeys(("map", "where", "reject", "find", "find_index"), ": 'a'"),
    **dict.fromkeys(("replace", "replace_first", "replace_last"), ": 'a', n"),
    "slice": ": 0, 3",
    "money": ": 'EUR'",
    "date": ": '%Y'",
}


def test_null_is_nothing_in_every_filter():
    names = {*text_filters.FILTERS, *number_filters.FILTERS, *list_filters.FILTERS, "date", "first", "last"}
    for name in names - {"has", "sum"}:
        assert render(f"{{{{ n | {name}{ARGUMENTS.get(name, '')} }}}}", {"n": None}) == "", name


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("{{ 'Ada ' | append: n }}", "Ada "),
        ("{{ 'None' | remove: n | prepend: n | replace: 'o', n }}", "Nne"),
        ("{{ list | join: ',' }} {{ list }} {{ list | sum }} {{ list | sort | last }}", "2,,1 21 3 "),
        ("{{ 5 | plus: n }} {{ n | minus: 5 }} [{{ 5 | times: n }}]", "5 -5 []"),
        ("{{ items | map: 'a' | compact | size }} {{ items | where: 'a' | size }}", "1 1"),
        ("{{ yes | append: '' }} {{ items[0] }}", 'true {"a": 0}'),
        ("{% for each in list limit: n %}.{% endfor %}{% for each in list limit: 0 %}!{% endfor %}", "..."),
        ("{% if false == blank and n == blank and 0 != blank %}blank{% endif %}", "blank"),
        ("{% for pair in plan %}{{ pair[0] }} {% endfor %}", "limit empty "),
        ("{{ plan.limit }} {{ plan.empty }} {% if plan.limit > 1 %}many{% endif %}", "3 no many"),
        (
            "{% assign offset = 1 %}{% for in in list offset: offset limit: plan.limit reversed %}{{ in }}{% endfor %}",
            "1",
        ),
        ("{% liquid\nif false\nelsif plan.limit\necho plan.limit\nendif %}", "3"),
    ],
)
def test_values_are_what_a_reader_would_take_them_for(source, shown):
    variables = {"n": None, "yes": True, "list": [2, None, 1], "items": [{"a": 0}, None, {}]}
    assert render(source, variables | {"plan": {"limit": 3, "empty": "no"}}, "text") == shown


@pytest.mark.parametrize(
    ("source", "a", "b", "shown"),
    [
        ("{{ a | divided_by: b }}", 10.0, 4, "2.5"),
        ("{{ a | divided_by: b }}", 10, 4, "2"),
        ("{{ a | divided_by: b }}", "10.00", "4", "2.5"),
        ("{{ a }} {{ a | divided_by: b }}", 1234.0, 2, "1234 617"),
        ("{{ a | divided_by: 2.0 }} {{ a | divided_by: 3.0 }}", 10, 0, "5.0 3.333333333333333"),
        ("{{ a | round }} {{ b | round: 2 }}", 10.5, 2.675, "11 2.68"),
        ("{{ a | round }} {{ b | round: -2 }}", -2.5, 1250, "-3 1300"),
        ("{{ a | divided_by: 12 | times: b | round: 2 }}", 0.05, 6, "0.03"),
        ("{{ a | plus: b }}", 0.1, 0.2, "0.3"),
        ("{{ a }} {{ b }}", 1e-7, "59.90", "0.0000001 59.90"),
        (
            "{{ a | sum }} {{ a | sort | join }} {{ a[b] }}",
            ["100.10", "59.90", 0.1],
            1.0,
            "160.1 0.1 59.90 100.10 59.90",
        ),
        ("{% if a >= 50 and a < b and a > 59.8 %}yes{% endif %}", "59.90", "100.00", "yes"),
        ("{% if a == 0 and b != 0 %}free{% endif %}", "0.00", "none", "free"),
        ("{% case a %}{% when 1 %}one{% endcase %}{% if b == 0.1 %} tenth{% endif %}", "1", 0.1, "one tenth"),
        ("{{ a | default: 'none' }}", 0.0, 0, "0"),
    ],
)
def test_numbers_are_exact(source, a, b, shown):
    assert render(source, {"a": a, "b": b}) == shown


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.decimals(-(10**6), 10**6, places=3), st.integers(1, 99), st.decimals(0, 1, places=3))
@example(Decimal("2.675"), 1, Decimal(1))
def test_a_taxed_line_is_never_a_cent_out(price, count, rate):
    exact = (price * count * rate).quantize(Decimal("0.01"), ROUND_HALF_UP)
    for written in (float, str):
        variables = {"price": written(price), "count": count, "rate": written(rate)}
        assert Decimal(render("{{ price | times: count | times: rate | round: 2 }}", variables)) == exact


@pytest.mark.parametrize(
    ("source", "locale", "shown"),
    [
        ("{{ 1299.5 | money: 'EUR' }} {{ 1234.5 | number }}", "", "€1,299.50 1,234.5"),
        ("{{ 1299.5 | money: 'eur' }} {{ 1234.5 | number }}", "de", "1.299,50\xa0€ 1.234,5"),
        ("{{ '0.125' | money: 'USD' }} {{ 2.5 | money: 'JPY' }} {{ -0.001 | money: 'USD' }}", "en", "$0.13 ¥3 $0.00"),
        ("{{ 1234567 | number }} {{ 0.12345 | number }} {{ 2.5 | number: 0 }}", "en-in", "12,34,567 0.12345 3"),
        ("{{ 1234.5 | number: 2 }}", "tlh", "1,234.50"),
        ("{{ at | date: '%-d %B %Y %H:%M', 'Europe/Berlin' }}", "de-de", "5 März 2027 00:30"),
        ("{{ at | date: '%A %a %b %p %:z %L' }}", "", "Friday Fri Mar AM +09:00 250"),
        ("{{ at | date: '%-d %B' }}, {{ at | date: '%B' }}", "pl", "5 marca, marzec"),
        ("{{ at | date: '%a' }}", "zh-tw", "週五"),
        ("{{ at | date: '%s' }}", "", "1804203000"),
        ("{{ '2027-03-05' | date: '%d %H', 'America/Los_Angeles' }}", "", "05 00"),
    ],
)
def test_money_numbers_and_dates_are_written_for_the_locale(source, locale, shown):
    assert render(source, {"at": "2027-03-05T08:30:00.25+09:00"}, locale=locale) == shown


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(10**8, 4 * 10**9), st.integers(-48, 56))
def test_a_time_is_the_same_instant_however_it_is_written(seconds, quarters):
    at = datetime.fromtimestamp(seconds, timezone(timedelta(minutes=15 * quarters)))
    forms = ("%Y-%m-%d %H:%M:%S %z", "%a %b %d %Y %H:%M:%S GMT%z (Some Time)", "%B %d, %Y at %I:%M:%S %p %z")
    in_utc = map(at.astimezone(UTC).strftime, ("%Y-%m-%dT%H:%M:%S.000Z", "%Y/%m/%d %H:%M:%S", "%Y%m%dT%H%M%SZ"))
    for written in (seconds, str(seconds), at.isoformat(), format_datetime(at), *map(at.strftime, forms), *in_utc):
        assert render("{{ at | date: '%s' }}", {"at": written}) == str(seconds), written


@pytest.mark.parametrize(
    "value",
    [
        *(
            "05.03.2027",
            "13.03.2027",
            "03/05/2027",
            "20270305",
            "202703051430",
            "5",
            "March",
            "March 2027",
            "2027-02-30",
            "soon",
        ),
        *("2027-03-05 10:00 CST", 1804203000000, True, []),
    ],
)
def test_a_date_is_never_guessed(value):
    assert "line 2: in `date`, the variable `order.at` is" in refusal(
        "\n{{ order.at | date: '%F' }}", {"order": {"at": value}}
    )


@pytest.mark.parametrize("value", ["1,299.50", "59,90", "€5", "12abc", "1e3", "1_000", "NaN", "", True, [1], {}])
@pytest.mark.parametrize("source", ["{{ v | plus: 1 }}", "{{ 2 | times: v }}", "{{ v | money: 'EUR' }}"])
def test_a_number_is_never_guessed(source, value):
    message = refusal(source, {"v": value})
    assert "the variable `v` is" in message and "which is not a number" in message


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (
            "{% if true %}\n{% if word >= 50 %}{% endif %}{% endif %}",
            "line 2: in a comparison, the variable `word` is 'a'",
        ),
        ("{{ 1 | divided_by: zero }}", "the variable `zero` is 0, and nothing can be divided by zero"),
        ("{{ items | sum: 'price' }}", "in `sum`, a value from `items` is 'free'"),
        ("{{ 1 | money: word }}", "`word` is 'a', which is not a currency's code"),
        ("{{ 1 | money }}", 'lacks an argument, as in `money: "EUR"`'),
        ("{{ 1 | upcase: 2 }}", "`upcase` has too many arguments"),
        ("{{ 1 | first: 2 }}", "`first` has too many arguments"),
        ("{{ 0 | date: '%F', '../Berlin' }}", "not a time zone such as Europe/Berlin"),
        ("{% for i in items limit: word %}{% endfor %}", "`word` is 'a', which is not a whole number"),
        ("{{ word | base64_decode }}", "`word` is 'a', which is not UTF-8 text in base64"),
    ],
)
def test_an_error_names_the_variable_in_plain_words(source, said):
    assert said in refusal(source, {"word": "a", "zero": 0, "items": [{"price": "free"}]})


@pytest.mark.parametrize(
    ("wanted", "offered", "chosen"),
    [
        ("zh-TW", "zh zh-Hant", "zh-Hant"),
        ("zh-HK", "zh zh-TW", "zh-TW"),
        ("zh-CN", "zh-Hant zh", "zh"),
        ("zh-Hant-TW", "zh", "zh"),
        ("zh-CN", "zh-Hant", ""),
        ("pt_BR.UTF-8", "pt pt-BR pt-PT", "pt-BR"),
        ("pt-BR", "pt pt-PT", "pt"),
        ("pt", "pt-PT pt_BR", "pt_BR"),
        ("es-MX", "es es-419 es-AR", "es-419"),
        ("sr_RS@latin", "sr sr-Latn", "sr-Latn"),
        ("iw", "he", "he"),
        ("no", "nb", "nb"),
        ("de-x-formal", "de de-x-formal", "de-x-formal"),
        ("de", "de-x-formal", ""),
        ("en-US", "en-GB", ""),
        ("fr-CH, fr;q=0.9, de;q=0.7, *;q=0.5", "de it", "de"),
        ("it;q=0.2,de;q=0.8", "de it", "de"),
        ("en-US,en;q=0.9,de;q=0.8", "de", ""),
        ("de;q=0", "de", ""),
        ("C.UTF-8", "de", ""),
    ],
)
def test_a_locale_finds_the_closest_on_offer(wanted, offered, chosen):
    stored = {tag: {"text": f"[{tag}]"} for tag in ("", *offered.split())}
    locale = locales.choose(locales.preferences(wanted), offered.split())
    assert sources.in_language("t", stored, locale).text == f"[{chosen}]"
