"""Whatever text a request holds, the message reads back as that text and as nothing more."""

import email
import email.policy
from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from sendy.intake.v1.emails_pb2 import SendEmailRequest
from sendy_common.mail.transport import can_travel
from sendy_intake.submissions.compose import compose
from sendy_intake.submissions.letter import read_letter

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
    content = compose(read_letter(request), "0" * 32, "<1@example.com>", datetime(2026, 1, 1, tzinfo=UTC))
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


def test_a_long_unquoted_name_with_a_comma_is_one_address():
    name = "Accounts Receivable, Northern Division, The Very Long Company Name Incorporated, Building Seven"
    assert [address.display_name for address in composed(to=[f"{name} <a@example.org>"])["To"].addresses] == [name]
