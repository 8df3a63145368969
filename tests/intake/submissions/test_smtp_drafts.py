"""Headers as SMTP clients really write them."""

import email
import email.policy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendy.intake.v1.internal_pb2 import MimeSubmission
from sendy_common.errors import SendyError
from sendy_common.fields.addresses import parse_address
from sendy_common.mail.parts import parse
from sendy_common.mail.words import decode_words, encoded_words
from sendy_intake.submissions.from_smtp import draft_from_smtp


def draft(content):
    return draft_from_smtp(MimeSubmission(recipients=["a@example.org"], content=content))


def with_sender(value):
    return draft(f"From: {value}\r\n\r\nHi\r\n".encode()).emails[0]


def refusal(*headers):
    return draft("\r\n".join(["From: a@example.com", *headers, "", "Hi", ""]).encode()).refusal


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ('"=?utf-8?q?Caf=C3=A9?=" ', "Café"),
        ("=?iso-8859-1?q?Caf=E9?=", "Café"),
        ('"=?utf-8?q?a=0D=0ABcc:_x?=" ', "a  Bcc: x"),
        *((f"{name} ", name) for name in ("Shop, Inc.", "[Shop] Billing", "Shop: Billing", "Café; Bar", "Shop (EU")),
        *((f"{name} ", name) for name in ('Ada "L', "Shop @ Home, Inc.", "hi@example.com", "We <3 you")),
    ],
)
def test_a_loose_name_in_from_is_sent_so_that_every_reader_sees_one_address(written, name):
    sent = with_sender(f"{written}<hi@example.com>")
    header = email.message_from_bytes(sent.content, policy=email.policy.default)["From"]

    assert [(each.display_name, each.addr_spec) for each in header.addresses] == [(name, "hi@example.com")]
    assert not header.defects and sent.sender == f"{name} <hi@example.com>"


@pytest.mark.parametrize("value", ['"Shop,  Inc."   <hi@example.com> (us)', '"taro..y"@example.com'])
def test_a_proper_from_is_relayed_as_it_came(value):
    assert with_sender(value).content.startswith(f"From: {value}\r\n".encode())


@pytest.mark.parametrize(
    "value",
    [
        "a@bank.example, Shop <hi@example.com>",
        "a@bank.example <hi@example.com>",
        "a@bank.example; <hi@example.com>",
        '"A" <a@bank.example>, "B" <hi@example.com>',
        "<a@bank.example> <hi@example.com>",
        "Shop, Inc. <a@bank.example,hi@example.com>",
        "Shop, Inc. <hi@=?utf-8?q?example.com?=>",
        "Shop, Inc. <>",
    ],
)
def test_a_from_whose_address_is_in_doubt_is_refused(value):
    with pytest.raises(SendyError, match="`From`"):
        with_sender(value)


@pytest.mark.parametrize("local_part", ["taro..y", "taro.", ".taro"])
def test_a_misplaced_period_is_cured_by_quotes(local_part):
    for read in (with_sender, lambda text: parse_address("to", text)):
        with pytest.raises(SendyError, match="in double quotes"):
            read(f"{local_part}@example.org")
    assert parse_address("to", f'"{local_part}"@example.org').text == f'"{local_part}"@example.org'


@pytest.mark.parametrize("doubled", [range(6), [0], [3], [1, 4]])
def test_lines_that_end_in_two_carriage_returns_are_the_same_message(doubled):
    lines = [b"From: a@example.com", b"Subject: a", b" b", b"", b"Hi", b""]
    loose = b"".join(line + (b"\r\r\n" if n in doubled else b"\r\n") for n, line in enumerate(lines))
    [sent] = draft(b"Date: d\r\nMessage-ID: <i>\r\n" + loose).emails

    assert (sent.subject, sent.content) == ("a b", b"\r\n".join([b"Date: d", b"Message-ID: <i>", *lines, b""]))


@pytest.mark.parametrize("rest", [b"\rSubject: a\r\n\r\nHi", b"\r\n\r\r\r\nHi", b"\r\n\rHi"])
def test_any_other_stray_carriage_return_is_named(rest):
    with pytest.raises(SendyError, match="stray carriage return"):
        draft(b"From: a@example.com" + rest)


@given(st.sampled_from(["to", "cc", "bcc", "TO", "\\u0074o", "t\\u006F"]), st.booleans(), st.data())
def test_recipients_for_sendgrid_are_found_however_they_are_written(member, is_encoded, data):
    decoy = json.dumps({"note": data.draw(st.text("\\\"'{}[]: ", max_size=6)), "other": {"a": ["}"]}})
    value = f'{decoy[:-1]}, "{member}" : ["b@example.org"]}}'
    cut = data.draw(st.integers(1, len(value) - 1))
    pieces = [encoded_words(piece) if is_encoded else piece for piece in (value[:cut], value[cut:])]
    name = data.draw(st.sampled_from(["X-SMTPAPI:", "x-smtpapi :", "X_Smtpapi:"]))

    assert refusal(f"{name} {pieces[0]}\r\n\t{pieces[1]}").name == "invalid_request"
    assert refusal(f"{name} {{}}", f"{name} {pieces[0]}", f"{name} {pieces[1]}")
    assert refusal(f"{name} {decoy}") is None


@pytest.mark.parametrize(
    "value",
    ['{"to": []}', '{"to": null}', '{"category": "to"}', '{"unique_args": {"to": "a"}}', r'{"a": "\",\"to\":1"}'],
)
def test_other_instructions_for_sendgrid_pass(value):
    assert refusal(f"X-SMTPAPI: {value}") is None


@pytest.mark.parametrize(
    ("text", "decoded"),
    [
        ("=?utf-8?q?Ren=C3?= =?UTF-8?B?qWU?= x", "Renée x"),
        ("=?ISO-2022-JP?B?GyRCRnxLXBsoQg==?= =?windows-1252*en?Q?_=80?=", "日本 €"),
        ("=?unknown?q?a?= =?hex?q?41?=", "a41"),
        ("=?utf-8?b?A?= =? ?=", "=?utf-8?b?A?= =? ?="),
    ],
)
def test_encoded_words_are_read(text, decoded):
    assert decode_words(text) == decoded


def test_a_part_is_read_in_its_charset():
    assert parse(b'Content-Type: text/plain; charset="KOI8-R"\n\n\xc4\xc1').text() == "да"
