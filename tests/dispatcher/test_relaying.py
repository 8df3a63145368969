"""Any message can be made to travel, decodes to the same content, and carries a signature that holds."""

import base64
import email
import re

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from hypothesis import given, settings
from hypothesis import strategies as st

from sendy_common.mail.slicing import SLICE_BYTES
from sendy_common.mail.transport import can_travel, dot_stuffed, make_sendable
from sendy_dispatcher import dkim
from tests.support.signatures import verifies

KEY = dkim.Key("example.com", "s", rsa.generate_private_key(65537, 2048))
PUBLIC = base64.b64encode(KEY.private_key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))
RECORDS = [{"name": "s._domainkey.example.com", "value": f"v=DKIM1; k=rsa; p={PUBLIC.decode()}"}]

PIECES = [b"\r\n", b"\n", b"\r", b" ", b"\t", b".", b"\0", b"word", "é".encode(), b"x" * 998, b"--b-", b"=41"]
BODIES = st.lists(st.sampled_from(PIECES), max_size=12).map(b"".join)
VALUES = st.lists(st.sampled_from([b" ", b"\t", b"\r\n x", b"\n\ty", b"Word", "é".encode(), b"z" * 600]), max_size=6)
NAMES = st.sampled_from([b"Subject", b"SUBJECT", b"To", b"List-Unsubscribe", b"References", b"X-Other"])
HEADERS = st.lists(st.builds(lambda name, value: name + b":" + b"".join(value) + b"\r\n", NAMES, VALUES), max_size=5)


@settings(max_examples=200)
@given(HEADERS, BODIES)
def test_dkimpy_verifies_the_signature_and_notices_a_change(headers, body):
    message = make_sendable(b"From: a@example.com\r\n" + b"".join(headers) + b"\r\n" + body)
    signed = dkim.Signable(message).unsigned(KEY).sign() + message

    assert can_travel(signed, eight_bit=True)
    assert verifies(signed, RECORDS)
    assert not verifies(signed + b"more\r\n", RECORDS)
    assert not verifies(b"Subject: another\r\n" + signed, RECORDS)


@settings(max_examples=40)
@given(st.lists(st.tuples(BODIES, st.sampled_from([1, 3000, 70_000])), max_size=3), st.booleans())
def test_a_repetitive_body_of_many_slices_decodes_the_same_and_is_signed(runs, eight_bit):
    body = b"".join(unit * (size // (len(unit) + 1) + 1) for unit, size in runs) + b"\r\n"
    message = make_sendable(b"From: a@example.com\r\n\r\n" + body, eight_bit=eight_bit)

    head, _, sent = message.partition(b"\r\n\r\n")
    assert can_travel(message, eight_bit)
    assert (base64.b64decode(sent) if b"base64" in head else sent) == re.sub(rb"\r?\n", b"\r\n", body)
    assert verifies(dkim.Signable(message).unsigned(KEY).sign() + message, RECORDS)
    assert b"".join(dot_stuffed(message)) == re.sub(rb"(?m)^\.", b"..", message)


@settings(max_examples=30)
@given(HEADERS)
def test_each_recipients_own_headers_are_signed_with_what_was_worked_out_once(headers):
    message = make_sendable(b"From: a@example.com\r\n" + b"".join(headers) + b"\r\nHello\r\n")
    signable = dkim.Signable(message)

    for recipient in (b"ada", b"bob"):
        added = b"X-Job: %b\r\nList-Unsubscribe:\r\n <https://example.com/%b>\r\n" % (recipient, recipient)
        signed = signable.unsigned(KEY, added).sign() + message
        assert signed.endswith(added + message) and verifies(signed, RECORDS)
        assert not verifies(signed.replace(b"X-Job: ", b"X-Job: x"), RECORDS)
        assert not verifies(signed.replace(b"<https:", b"<http:"), RECORDS)


@settings(max_examples=300)
@given(st.lists(BODIES, min_size=1, max_size=3), st.booleans(), st.sampled_from([b"\n", b"\r\n"]))
def test_only_parts_that_cannot_travel_are_encoded_and_all_decode_the_same(bodies, eight_bit, end):
    bodies = [body + b"$" for body in bodies]
    message = b"Content-Type: multipart/mixed; boundary=b" + end * 2
    message += b"".join(b"--b" + end * 2 + body + end for body in bodies) + b"--b--" + end

    sendable = make_sendable(message, eight_bit=eight_bit)
    assert can_travel(sendable, eight_bit) and make_sendable(sendable, eight_bit=eight_bit) == sendable
    for part, body in zip(email.message_from_bytes(sendable).get_payload(), bodies, strict=True):
        expected = body.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        assert part.get_payload(decode=True) == expected
        assert ("Content-Transfer-Encoding" in part) != can_travel(expected, eight_bit)


@pytest.mark.parametrize("shift", range(-2, 3))
def test_a_line_end_that_straddles_two_slices_is_seen_whole(shift):
    start = (b"x" * 62 + b"\r\n") * (SLICE_BYTES // 64 - 1) + b"x" * (63 + shift)
    assert can_travel(start + b"\r\nmore\r\n", eight_bit=True)
    assert not can_travel(start + b"\nmore\r\n", eight_bit=True)
    assert not can_travel(start + b"\rmore\r\n", eight_bit=True)


def test_line_feeds_in_a_binary_part_are_data():
    message = b"Content-Type: image/png\r\nContent-Transfer-Encoding: binary\r\n\r\n\x89\n\r\n\0"
    assert email.message_from_bytes(make_sendable(message)).get_payload(decode=True) == b"\x89\n\r\n\0"
