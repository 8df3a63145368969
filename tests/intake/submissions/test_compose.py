"""Whatever text a request holds, the message reads back as that text and as nothing more."""

import email
import email.policy
import re
from datetime import UTC, datetime
from email.header import decode_header, make_header

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sendy.intake.v1.emails_pb2 import SendEmailRequest
from sendy_common.mail.transport import can_travel
from sendy_intake.submissions.compose import compose
from sendy_intake.submissions.parsed_email import parse_email

TRAPS = [
    "=?utf-8?q?a=0D=0ABcc:_x?=",
    ", ",
    '"',
    "\\",
    " ",
    "  ",
    "<a@b>",
    "(c)",
    ";",
    ".",
    "é",
    "請求書",
    "x" * 90,
    "=",
    "%41",
]
LETTERS = st.characters(exclude_categories=["Cc", "Cs", "Zl", "Zp"])
LINES = st.lists(st.sampled_from(TRAPS) | st.text(LETTERS, max_size=8), max_size=6).map("".join)
BODIES = st.lists(
    st.sampled_from([*TRAPS, "\n", "\r\n", "\r", "\0", " \n", "\n.\n", "y" * 1000]) | st.text(), min_size=1
).map("".join)


def composed(**fields):
    request = SendEmailRequest(**{"from": "a@example.com", "to": ["b@example.org"], "text": "Hi", **fields})
    content = compose(parse_email(request), "0" * 32, "<1@example.com>", datetime(2026, 1, 1, tzinfo=UTC))
    assert can_travel(content, eight_bit=False)
    return email.message_from_bytes(content, policy=email.policy.default)


def lines_of(text):
    return text.replace("\r\n", "\n").replace("\r", "\n")


@settings(max_examples=300)
@given(LINES, LINES)
def test_a_subject_and_a_custom_header_read_back(subject, note):
    message = composed(subject=subject, headers={"X-Note": note})

    assert (message["Subject"], message["X-Note"]) == (subject, note.strip())
    assert len(message.keys()) == 9


@settings(max_examples=300)
@given(st.lists(LINES.map(str.strip), min_size=1, max_size=3))
def test_display_names_read_back_each_with_its_one_address(names):
    escaped = [name.replace("\\", "\\\\").replace('"', '\\"') for name in names]
    message = composed(to=[f'"{name}" <r{n}@example.org>' for n, name in enumerate(escaped)])

    # Python's reader runs spaces together inside an encoded name.
    read = [(address.display_name.split(), address.addr_spec) for address in message["To"].addresses]
    assert read == [(name.split(), f"r{n}@example.org") for n, name in enumerate(names)]


@settings(max_examples=200)
@given(BODIES.filter(bool), BODIES.filter(bool), st.binary(min_size=1), st.text(LETTERS, min_size=1, max_size=80))
def test_bodies_and_files_read_back(text, html, content, stem):
    filename = f"a{stem}.bin"
    message = composed(text=text, html=html, attachments=[{"filename": filename, "content": content}])

    for subtype, original in (("plain", text), ("html", html)):
        assert lines_of(message.get_body([subtype]).get_content()) == lines_of(original)
    [file] = message.iter_attachments()
    assert (file.get_filename(), file.get_content()) == (filename, content)


@settings(max_examples=30)
@given(st.lists(st.tuples(BODIES, st.sampled_from([1, 70_000])), min_size=1, max_size=3))
def test_a_repetitive_body_of_many_slices_reads_back(runs):
    text = "a" + "".join(unit * (size // (len(unit) + 1) + 1) for unit, size in runs) + "\n"
    message = composed(text=text)

    assert lines_of(message.get_content()) == lines_of(text)
    if message["Content-Transfer-Encoding"] != "7bit":
        assert max(map(len, message.get_payload().splitlines())) <= 77


@pytest.mark.parametrize("filename", ["a.pdf", "Prüfung.pdf", "long name " * 20 + ".pdf", 'a"b\\.pdf', "請" * 400])
def test_a_file_is_also_named_in_its_content_type(filename):
    [file] = composed(attachments=[{"filename": filename, "content": b"1"}]).iter_attachments()
    name = re.search(r'\sname="([^"]*)"', dict(file.raw_items())["Content-Type"])[1]

    assert str(make_header(decode_header(name))) == file.get_filename() == filename


def test_a_name_in_the_declared_type_is_not_repeated():
    given = {"filename": "a.pdf", "content": b"1", "content_type": "application/pdf; name=b.pdf"}
    [file] = composed(attachments=[given]).iter_attachments()
    assert dict(file.raw_items())["Content-Type"] == "application/pdf; name=b.pdf"


@pytest.mark.parametrize(
    ("name", "value", "written"),
    [
        ("List-Id", "Café <news.example.com>", "=?utf-8?b?Q2Fmw6k=?= <news.example.com>"),
        ("list-id", '"Café"<news.example.com>', "=?utf-8?b?Q2Fmw6k=?= <news.example.com>"),
        ("List-Id", "=?iso-8859-1?q?Caf=E9?= <news.example.com>", "=?utf-8?b?Q2Fmw6k=?= <news.example.com>"),
        ("List-Id", "=?utf-8?q?a=0D=0Ab?= <news.example.com>", "=?utf-8?b?YQ0KYg==?= <news.example.com>"),
        ("List-Id", "News <news.example.com>", "News <news.example.com>"),
        ("Sender", "Café <a@example.com>", "=?utf-8?b?Q2Fmw6k=?= <a@example.com>"),
        ("Disposition-Notification-To", "Café <a@example.com>", "=?utf-8?b?Q2Fmw6k=?= <a@example.com>"),
    ],
)
def test_only_the_name_before_an_id_or_address_is_encoded(name, value, written):
    assert dict(composed(headers={name: value}).raw_items())[name] == written


def test_a_long_unquoted_name_with_a_comma_is_one_address():
    name = "Accounts Receivable, Northern Division, The Very Long Company Name Incorporated, Building Seven"
    assert [address.display_name for address in composed(to=[f"{name} <a@example.org>"])["To"].addresses] == [name]
