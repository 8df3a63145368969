"""Whether a stored message names an address."""

from email.message import EmailMessage
from email.policy import SMTP

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendy_common.fields.addresses import parse_address
from sendy_intake.retention.mentions import is_named

ADA = parse_address("address", "Ada@example.org")


@given(st.text("aя ", max_size=200), st.sampled_from(["base64", "quoted-printable", "8bit"]), st.integers(0, 300))
def test_an_address_is_found_in_any_encoding_even_if_the_message_is_cut_short(before, encoding, cut):
    message = EmailMessage(SMTP)
    message.set_content("Hello")
    message.add_alternative(f"{before} ADA@example.org " + "and more\n" * 100, subtype="html", cte=encoding)
    stored = bytes(message)
    assert is_named(ADA, stored[: len(stored) - cut])
    assert not is_named(parse_address("address", "da@example.org"), stored)


def test_an_address_is_found_in_an_encoded_header():
    assert is_named(ADA, b"X-Note: =?utf-8?b?YWRhQGV4YW1wbGUub3Jn?=\r\n\r\nHello\r\n")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("'ada@example.org'", True),
        ("?to=3Dada%40example.org&", True),
        ("bounces-ada=3Dexample.org@shop.example", True),
        ("?q=3Dto%20ada%40example.org", True),
        ("ada&#64;example.org", True),
        ("Write to ada@example.org.", True),
        ("d'ada@example.org", False),
        ("bounces-d'ada=3Dexample.org@shop.example", False),
        ("d&#39;ada@example.org", False),
        ("ren=\r\nada@example.org", False),
        ("ada@example.org=\r\n.uk", False),
        ("m.ada@example.org", False),
        ("ada@example.org.uk", False),
    ],
)
def test_a_longer_address_is_another_persons(text, named):
    assert is_named(ADA, f"Content-Transfer-Encoding: quoted-printable\r\n\r\n{text}\r\n".encode()) == named
