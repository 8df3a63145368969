"""Fingerprints are stored for good. If a golden value here changes, every old key stops matching."""

import binascii

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendy.intake.v1.emails_pb2 import SendEmailRequest
from sendy.intake.v1.internal_pb2 import MimeSubmission
from sendy_common.fields.addresses import parse_address
from sendy_intake.submissions import fingerprint
from sendy_intake.submissions.from_smtp import draft_from_smtp
from sendy_intake.submissions.parsed_email import parse_email
from tests.support.costly import SHAPES

REQUEST = {
    "from": "Shop <hi@example.com>",
    "to": ["Ada <Ada@münchen.example>"],
    "cc": ["b@example.org"],
    "bcc": ["c@example.org"],
    "reply_to": ["d@example.org"],
    "subject": "Grüße",
    "text": "Text",
    "html": "<p>HTML</p>",
    "headers": {"X-A": "1"},
    "attachments": [{"filename": "a.png", "content": b"\x89", "content_type": "image/png", "content_id": "a"}],
    "tags": [{"name": "kind", "value": "welcome"}],
    "scheduled_at": {"seconds": 1_800_000_000, "nanos": 1000},
    "expires_at": {"seconds": 1_800_000_060},
}
# The last 8 bytes, as the first release computed them for 150,000 bytes of each shape.
COSTLY = {
    "ordinary text": "17fa97068930e326",
    "runs of spaces": "2d9ec1662387879e",
    "bare line feeds": "27ab4871449c85fb",
    "line feeds that must be encoded": "424bf013d2abf119",
    "bare returns": "cbfcf15bd56797ed",
    "dots": "1b73c7d218296ff1",
    "one line": "1fabd801c00f0bdd",
    "one quoted-printable line": "6415b29cdd2400cd",
    "one base64 line": "67ac0e64a2e11be6",
    "false base64": "5ab378cc1b576756",
    "references to an image": "c69f56d43f2b3e47",
    "one reference": "3e0207821e24f92f",
    "line feeds after the last boundary": "eaf6401ab3f59ecd",
    "boundaries in one line": "2e48d8b784887315",
    "near boundaries, nested": "4d63e3dfd8bdf297",
    "many parts": "faa4f711bad94ffe",
    "tiny part headers": "c6986015f671a8c8",
    "part headers to mend": "9ca596f6129baae2",
    "part headers to fold": "507271f1ec26987f",
    "part headers to space out": "667262d8c3ffd240",
    "parameters": "1437127fec062866",
    "content ids": "83da08ec7349dfc0",
    "cc lines": "6c48f359d89d5e7d",
    "bcc lines": "b67ef00b469cc8c2",
    "folds": "1c2fbc7b5d9e0ea4",
    "encoded words": "2c145aa172516767",
    "escapes for SendGrid": "5241c01921a300ab",
}
TOKENS = st.text("abcdef0123456789", min_size=8, max_size=60)


def of_request(fields):
    return fingerprint.of_emails([parse_email(SendEmailRequest(**fields))])


def message(boundary="b0undary", first="one@x", second="two@x", shown=("first", "second"), extra=""):
    ids = {"first": first, "second": second}
    html = "".join(f'<p>{"Text " * 12}<img src="cid:{ids[each]}"></p>\n' for each in shown)
    return (
        f'{extra}From: a@example.com\nContent-Type: multipart/related;\n boundary="{boundary}"\n\n'
        f"--{boundary}\nContent-Type: text/html\nContent-Transfer-Encoding: quoted-printable\n\n"
        f"{binascii.b2a_qp(html.encode()).decode()}\n"
        f"--{boundary}\nContent-Type: image/png\nContent-ID: <{first}>\n\nAAAA\n"
        f"--{boundary}\nContent-Type: image/png\nContent-ID: <{second}>\n\nBBBB\n--{boundary}--\n"
    ).encode()


def of_mime(content, recipients=("B@example.org", "c@example.org")):
    return fingerprint.of_mime("a@example.com", [parse_address("", each) for each in recipients], content)


def test_golden_fingerprints():
    assert of_request(REQUEST).hex() == (
        "019c8e376a8f529e665380064d41281b14c9c44e6608b70425ab8c9375908db2c2"
        "d35aa8b9362a8cd77421372151546d8cc496f7c635fd5bb92c5f15f69a548502"
    )
    assert of_mime(message()).hex() == (
        "01202e4c93e8d0e371adc310c53e13e16ca71be9b483d49aaa4eefbb012c5c22be"
        "28371df5002a9c4cbff4849ec50326877b0f813ffa928b857201aa287402e54b"
    )
    assert of_mime(b"From: a@example.com\r\nSubject: Hi\r\n\r\nPlain\r\n").hex() == (
        "01202e4c93e8d0e371adc310c53e13e16ca71be9b483d49aaa4eefbb012c5c22be"
        "3eae40854bedcf18b891d6e906824527b2e2cd078564a312719c01eddcc4308c"
    )


@pytest.mark.parametrize("shape", COSTLY)
def test_golden_fingerprints_of_costly_messages(shape):
    submission = MimeSubmission(recipients=["a@example.org"], content=SHAPES[shape](150_000))
    assert draft_from_smtp(submission).fingerprint[-8:].hex() == COSTLY[shape]


def test_golden_fingerprint_of_a_stream_and_a_template():
    template = {
        "id": "Welcome",
        "version": 2,
        "locale": "de_CH",
        "variables": {"b": [1.0, 2.5, None], "a": {"x": True}},
    }
    request = {
        "from": "a@example.com",
        "to": ["b@example.org"],
        "stream": "News",
        "template": {"struct_value": template},
    }
    assert of_request(request)[-8:].hex() == "2882e95f7ed25509"


def test_every_field_of_a_request_counts():
    assert set(REQUEST) == set(SendEmailRequest.DESCRIPTOR.fields_by_name) - {"template", "stream", "expires_in"}
    without_one = [{name: value for name, value in REQUEST.items() if name != left} for left in set(REQUEST) - {"from"}]
    variants = [REQUEST, REQUEST | {"from": "hi@example.com"}, REQUEST | {"stream": "news"}, *without_one]
    assert len({of_request(each) for each in variants}) == len(variants)


@given(TOKENS, TOKENS, st.sampled_from(sorted(fingerprint.IGNORED_HEADERS)), st.sampled_from([b"\n", b"\r\n"]))
def test_a_rebuilt_message_matches(boundary, content_id, ignored, line_end):
    rebuilt = message(boundary, f"1{content_id}", f"2{content_id}", extra=f"{ignored.title()}: {boundary}\n")
    assert of_mime(rebuilt.replace(b"\n", line_end), ["c@example.org", "b@example.org"]) == of_mime(message())


def test_a_changed_message_does_not():
    variants = [
        message(),
        message(shown=("second", "first")),
        message(extra="X-Other: 1\n"),
        message().replace(b"AAAA", b"AAAB"),
        message().replace(b"related", b"mixed"),
        message().replace(b"image/png\n", b"image/png\nDate: nested\n"),
    ]
    assert len({of_mime(each) for each in variants}) == len(variants)
