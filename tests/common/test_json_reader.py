"""What the JSON reader takes, how it refuses, and what it may cost."""

import asyncio
import base64
import json
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendy_common.errors import SendyError
from sendy_common.rpc.json_body.requests import MAX_STEPS, read_now, read_request
from tests.support.json_bodies import BATCH, SEND, UPDATE_ACCOUNT, envelope, read

MB = 1024 * 1024


def refusal(body, method=SEND):
    with pytest.raises(SendyError) as error:
        _, faults = asyncio.run(read_request(method, envelope(body), "account"))
        raise faults[0]
    assert error.value.name == "invalid_request"
    return error.value.message


def attached(content, **members):
    return read({"attachments": [{"content": content, **members}]})[0].attachments[0]


@given(st.binary(min_size=1, max_size=200))
def test_every_form_of_content_is_the_same_file(data):
    text = base64.b64encode(data).decode()
    forms = [text, f"data:application/pdf;base64,{text}", list(data), {"type": "Buffer", "data": list(data)}]
    files = [attached(form, filename="a.pdf") for form in forms]
    assert files[0].content == data and all(file == files[0] for file in files)


def test_a_data_uri_gives_its_type_where_nothing_else_does():
    assert attached("data:image/png;base64,YQ==").content_type == "image/png"
    assert attached("DATA:image/png;BASE64,YQ==", content_type="a/b").content_type == "a/b"
    assert attached("data:text/csv;name=a%20b;charset=utf-8;base64,YQ==").content_type == "text/csv;charset=utf-8"
    assert attached("data:;base64,YQ==").content_type == ""


@pytest.mark.parametrize(
    "content",
    [
        *("Hello World", "YQ==\t", "a-b/", "Y", "YQ=", "YQ==YQ==", "<p>Hi</p>", "é", "data:text/plain,Hi"),
        *([256], [-1], [1.5], ["a"], [[1]], [None], [True], {"0": 1}, {"type": "Buffer"}, 5),
    ],
)
def test_content_that_is_no_file_is_told_to_be_base64(content):
    message = refusal({"attachments": [{"content": content}]})
    assert "`attachments[0].content`" in message and "base64" in message


@pytest.mark.parametrize("ascii_only", [False, True])
@pytest.mark.parametrize("unit", ["😀", "é", "a\n", "\\", "aé😀\n\\u" * 3 + "x" * 1021])
def test_long_text_is_read_whole_though_in_pieces(unit, ascii_only):
    text = "a" + unit * (700_000 // len(unit.encode()))
    assert read(json.dumps({"text": text}, ensure_ascii=ascii_only).encode())[0].text == text


@pytest.mark.parametrize("indent", [None, 2])
def test_a_long_list_of_bytes_is_read_whole_though_in_pieces(indent):
    data = bytes(range(256)) * 300
    body = json.dumps({"attachments": {"content": list(data)}}, indent=indent).encode()
    assert read(body)[0].attachments[0].content == data


@pytest.mark.parametrize("empty", ["", [], None])
def test_an_empty_value_is_an_absent_one(empty):
    names = set(SEND.input_type.fields_by_name) - {"template"}
    assert read(dict.fromkeys(names, empty)) == read({}) == read(empty)


def test_a_byte_order_mark_is_skipped():
    assert read(b'\xef\xbb\xbf{"subject": "a"}')[0].subject == "a"


@pytest.mark.parametrize(
    "time",
    [
        "2030-01-31 09:00:00Z",
        "2030-01-31t09:00:00z",
        "2030-01-31 10:00:00 +0100",
        "2030-01-31 04:00:00-05",
        "2030-01-31 09:00:00 UTC",
    ],
)
def test_a_time_that_leaves_no_doubt_is_taken(time):
    assert read({"scheduled_at": time})[0].scheduled_at.ToJsonString() == "2030-01-31T09:00:00Z"


@pytest.mark.parametrize(
    "time",
    ["in 1 hour", "2030-01-31", "2030-01-31T09:00:00", "2030-02-30T09:00:00Z", "9999-12-31T23:59:59-01:00", 1900000000],
)
def test_any_other_time_is_shown_an_example(time):
    assert refusal({"expiresAt": time}).startswith("`expiresAt` must be a time with its zone, such as 2030-")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"subject": 5}, "`subject` must be text in double quotes, not 5."),
        ({"to": ["a", {"email": "b"}]}, "`to[1]` must be text in double quotes, not an object."),
        ({"headers": {"X-A": True}}, "`headers.X-A` must be text in double quotes, not true."),
        ({"headers": [{"name": "a"}]}, "`headers` must be an object of names and values, not a list."),
        ({"tags": ["a"]}, "`tags[0]` must be an object with members such as `name`, `value`, not 'a'."),
        ({"to": ["a"] * 1001}, "`to` has more than 1000 items. Send fewer."),
        (b'{"headers": {"a": "1", "a": "2"}}', "`headers.a` is given twice. Keep one."),
        (b'{"text": "\xe9"}', "`text` is not UTF-8. Send all text as UTF-8, and files in base64."),
        (b'{"\xe9": 1}', "The body is not UTF-8. Send all text as UTF-8, and files in base64."),
        (b'{"to": ', "The body is not valid JSON: it ends too soon (byte 7)."),
        (b'{"to" "a"}', "The body is not valid JSON: expected ':' (byte 6)."),
        (b'{"to": "a",}', "The body is not valid JSON: trailing comma in object (byte 11)."),
        (b"{to: 'a'}", "The body is not valid JSON: object keys must be strings (byte 1)."),
        ({"to": ["a", ["b"]]}, "`to[1]` must be text in double quotes, not a list."),
        (b"[{}]", "The body must be a JSON object."),
        (b'{"x": ' + b"[" * 100_000, "The body is nested too deeply."),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_names_the_member_and_the_cure(body, message):
    assert refusal(body) == message


def test_an_email_of_a_batch_that_cannot_be_read_is_left_empty():
    batch, faults = read([{"to": "a"}, {"to": "b", "text": 1}, 7], BATCH)
    assert [email.to for email in batch.emails] == [["a"], [], []]
    assert {position: fault.field for position, fault in faults.items()} == {1: "text", 2: "emails[2]"}


@pytest.mark.parametrize("number", ["5.5", '"five"', "true", "1e999", "9" * 10, "9" * 100_000, '"nan"', '"²"'], ids=len)
def test_a_number_must_be_whole_and_in_range(number):
    assert "`rate_limit` must be a whole number" in refusal(f'{{"rate_limit": {number}}}'.encode(), UPDATE_ACCOUNT)


@pytest.mark.parametrize("letter", ["~", "\x01", "\U000e0001"])
def test_an_error_quotes_little_of_the_request(letter):
    long = letter * 5000
    for body in ({long: 1}, {"scheduled_at": long}, {"tags": long}, {"headers": {long: 10**200}}):
        assert len(refusal(body)) < 220


def test_the_first_unknown_member_of_each_email_is_named_with_a_guess():
    emails = [{"bbc": 1, "x": 1}, {"Reply-To": "a"}, {}, {"attachments": [{"fileName": "a"}]}, {"zzz": False}]
    assert {position: fault.message for position, fault in read(emails, BATCH)[1].items()} == {
        0: "`bbc` is not a field. Did you mean `bcc`?",
        1: "`Reply-To` is not a field. Did you mean `reply_to`?",
        3: "`attachments[0].fileName` is not a field. Did you mean `filename`?",
        4: "`zzz` is not a field. Remove it.",
    }


@pytest.mark.parametrize("empty", [None, "", [], {}])
def test_an_unknown_member_that_is_empty_is_ignored(empty):
    assert read({"topic_id": empty}) == read({})
    assert read({"x": empty}, UPDATE_ACCOUNT) == read({}, UPDATE_ACCOUNT)
    assert not read({"template": {"id": "a", "x": empty}})[1]


@pytest.mark.parametrize(
    ("start", "unit", "end"),
    [
        (b'{"attachments": [{"content": [', b"7,", b"7]}]}"),
        (b'{"attachments": [{"content": "', b"AAAA\\n", b'"}]}'),
        ('{"text": "😀'.encode(), b"a", b'"}'),
        (b'{"to": [', b'"",', b'""]}'),
        (b'{"tags": [', b"{},", b"{}]}"),
        (b'{"template": [', b"{},", b"{}]}"),
        (b'{"x": [', b"[],", b"[]]}"),
        (b"{", b'"a":0,', b'"a":0}'),
        (b'{"subject": ', b"9", b"}"),
        (b'{"text": "', b"a" * 76 + b"\n", b'",}'),
    ],
    ids=str,
)
def test_reading_takes_little_more_memory_than_the_body(start, unit, end):
    raw = envelope(start + unit * (2 * MB // len(unit)) + end)
    tracemalloc.start()
    try:
        with suppress(SendyError):
            read_now(SEND, raw, MAX_STEPS)
        assert tracemalloc.get_traced_memory()[1] < 4 * len(raw)
    finally:
        tracemalloc.stop()


def test_one_accounts_costly_requests_wait_for_each_other_and_not_in_front_of_others():
    costly, order = envelope([{"to": ["a"] * 100}] * 50), []

    async def ask(account, raw):
        await read_request(BATCH, raw, account)
        order.append(account)

    async def main():
        await asyncio.gather(
            *(ask("busy", costly) for _ in range(20)), ask("other", costly), ask("small", envelope([{}]))
        )

    asyncio.run(main())
    assert order[0] == "small" and order.index("other") < 15
