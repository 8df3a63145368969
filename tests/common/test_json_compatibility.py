"""Whatever Envoy's transcoder read for the first release, our reader makes the same request of."""

import base64
import json
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sendy.intake.v1.admin_pb2 import UpdateAccountRequest
from sendy.intake.v1.emails_pb2 import SendBatchRequest, SendEmailRequest
from sendy_common.rpc.auth import Caller
from sendy_intake.submissions.from_api import draft_from_api
from tests.support.json_bodies import BATCH, UPDATE_ACCOUNT, read
from tests.support.transcoder import transcoder


@pytest.fixture(scope="module")
def transcode(tmp_path_factory):
    with transcoder(tmp_path_factory.mktemp("transcoder")) as function:
        yield function


def camel_case(name):
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))


@st.composite
def objects(draw, required, **optional):
    """Members in any order and either spelling. Those left out may be `null`, and some are unknown."""
    members = {name: draw(value) for name, value in required.items()}
    for name, value in (optional | {"unheard_of": ANY_JSON}).items():
        if draw(st.booleans()):
            members[name] = draw(value | st.none())
    names = draw(st.permutations(list(members)))
    return {draw(st.sampled_from([name, camel_case(name)])): members[name] for name in names}


@st.composite
def base64_texts(draw):
    encode = draw(st.sampled_from([base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes]))
    text = encode(draw(st.binary(min_size=1, max_size=130))).decode()
    return draw(st.sampled_from([text, text.replace("=", ""), text.replace("\n", "\r\n")]))


def one_or_many(item):
    return item | st.lists(item | st.none(), max_size=3)


def times(year):
    zones = st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
    moments = st.datetimes(datetime(year, 1, 1), datetime(year, 12, 1), timezones=zones)  # noqa: DTZ001
    return moments.map(lambda moment: moment.isoformat().replace("+00:00", "Z"))


ANY_JSON = st.recursive(st.integers() | st.text(max_size=3) | st.booleans(), st.lists, max_leaves=3)
LINES = st.text(st.characters(exclude_categories=["Cc", "Cs", "Zl", "Zp"]), max_size=20)
ADDRESSES = st.sampled_from(["a@example.org", "Ada <B@münchen.example>", "=?utf-8?q?Ren=C3=A9e?= <c@example.org>"])
ATTACHMENTS = objects(
    {"content": base64_texts()},
    filename=LINES,
    content_type=st.sampled_from(["", "image/png", "text/plain; charset=utf-8"]),
    content_id=st.sampled_from(["", "logo", "<logo@shop>"]),
)
EMAILS = objects(
    {"from": ADDRESSES, "to": ADDRESSES | st.lists(ADDRESSES, min_size=1, max_size=3), "text": st.text(min_size=1)},
    cc=one_or_many(ADDRESSES),
    bcc=one_or_many(ADDRESSES),
    reply_to=one_or_many(ADDRESSES),
    subject=LINES,
    html=st.text(),
    headers=st.dictionaries(st.sampled_from(["X-A", "x_b", "X-c"]), LINES | st.none()),
    attachments=one_or_many(ATTACHMENTS),
    tags=one_or_many(objects({"name": st.sampled_from(["a", "é"])}, value=LINES)),
    scheduled_at=times(2030),
    expires_at=times(2031),
)


def fingerprint(requests):
    return draft_from_api(Caller("account", ("key",)), requests, batch=True).fingerprint


@settings(max_examples=150)
@given(st.lists(EMAILS, min_size=1, max_size=2), st.booleans(), st.sampled_from([None, 1, "\t"]))
def test_an_email_has_the_same_fingerprint_whoever_reads_its_json(transcode, emails, ascii_only, indent):
    one, many = (json.dumps(each, ensure_ascii=ascii_only, indent=indent).encode() for each in (emails[0], emails))

    assert read(one)[0] == SendEmailRequest.FromString(transcode("POST", "/v1/emails", one))
    typed = SendBatchRequest.FromString(transcode("POST", "/v1/emails/batch", many))
    assert fingerprint(read(many, BATCH)[0].emails) == fingerprint(typed.emails)


@settings(max_examples=300)
@given(st.sampled_from("\"'"), st.lists(st.sampled_from([*"\\\"'\n\r\t\x01avnu/, é😀", "\\u00e9", "\\\\"])))
def test_a_loosely_written_string_reads_as_it_did(transcode, quote, pieces):
    body = f"{{text: {quote}{''.join(pieces)}{quote},}}".encode()
    if (typed := transcode("POST", "/v1/emails", body)) is not None:
        assert read(body)[0] == SendEmailRequest.FromString(typed)


@pytest.mark.parametrize(
    "body",
    [
        "",
        '\v\f{"subject": "a"}',
        '{"subject": "a", "subject": "b", "subject": null}',
        '{"to": "a", "to": ["b"], "reply_to": "c", "replyTo": "d"}',
        '{"to": ["a", null, ["b", ["c"]]], "tags": [null, {}, [{"name": "a"}]]}',
        '{"headers": {"a": "1"}, "headers": {"b": null}}',
        '{"to": ["a", ], "tags": {"name": "a" ,\n} , }',
        "{to: 'a', $x_1: true, nullable : null}",
        '{"x": [1., -.5, 01.5, 0, 10, 1e5, 123456789012345678901234567890]}',
        '{"attachments": {"content": "YWFh\nYR.."}}',
        '{"scheduled_at": "2030-1-2T3:4:5.Z", "expires_at": "2030-01-02T03:04:60-23:59"}',
        '{"scheduled_at": "2030-01-02T03:04:05.9999999Z", "expires_at": "0001-01-01T00:00:00Z"}',
        '{"scheduled_at": {"seconds": "1800000000", "nanos": 5000}, "expires_at": {}}',
    ],
)
def test_the_transcoders_liberties_are_still_taken(transcode, body):
    assert read(body.encode())[0] == SendEmailRequest.FromString(transcode("POST", "/v1/emails", body.encode()))


@pytest.mark.parametrize(
    "change",
    [
        *({"paused": value} for value in (False, "true", "yes", "T", "0")),
        *({"rateLimit": value} for value in (0, "5", "+5", "05", 5.0, 1e2)),
        {"name": ""},
    ],
)
def test_numbers_and_truths_may_be_written_as_before(transcode, change):
    body = json.dumps(change | {"id": "a"}).encode()
    typed = UpdateAccountRequest.FromString(transcode("PATCH", "/v1/admin/accounts/a", body))
    assert read(body, UPDATE_ACCOUNT)[0] == typed
