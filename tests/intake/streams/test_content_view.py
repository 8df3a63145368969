"""A stored message reads back as its bodies, headers and attachments. Python's `email` package writes them."""

from email.message import EmailMessage
from email.policy import SMTP

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sendy_intake.streams.content_view import MAX_TEXT_BYTES, content_view

PIECES = ["a", "Prüfung", "請求書", " ", "'", "%41", ";", '"', "\\", "x" * 50]
NAMES = st.lists(st.sampled_from(PIECES), max_size=4).map(lambda pieces: f"n{''.join(pieces)}.bin")


def files(view):
    return [(each.filename, each.content_type, each.size) for each in view.attachments]


@settings(max_examples=60)
@given(NAMES, st.binary(max_size=200), st.sampled_from(["base64", "quoted-printable", "8bit"]))
def test_bodies_and_attachments_read_back_as_they_were_written(name, data, encoding):
    message = EmailMessage(SMTP)
    message["Subject"] = "Grüße aus " + "Köln " * 20 + "!"
    message.set_content("Grüße\nzwei\n", charset="iso-8859-1", cte=encoding)
    message.add_alternative("<p>請求書</p>\n", subtype="html", cte=encoding)
    message.add_attachment(data, "application", "pdf", filename=name)

    view = content_view(message.as_bytes())

    assert (view.text, view.html, view.truncated) == ("Grüße\nzwei\n", "<p>請求書</p>\n", False)
    assert view.headers["Subject"] == message["Subject"]
    assert files(view) == [(name, "application/pdf", len(data))]


def test_an_attached_message_or_text_is_not_taken_for_the_body():
    inner = b"Subject: Inner\r\n\r\nSecret"
    message = (
        b"Content-Type: multipart/mixed; boundary=b\r\n\r\n"
        b"--b\r\nContent-Type: message/rfc822\r\n\r\n%b\r\n"
        b'--b\r\nContent-Type: text/html; name="=?utf-8?q?R=C3=A9sum=C3=A9.html?="\r\n\r\n<p>\r\n'
        b"--b\r\nContent-Disposition: ATTACHMENT\r\n\r\nNotes\r\n"
        b"--b\r\n\r\nHello\r\n--b--\r\n" % inner
    )

    view = content_view(message)

    assert (view.text, view.html) == ("Hello", "")
    assert files(view) == [("", "message/rfc822", len(inner)), ("Résumé.html", "text/html", 3), ("", "text/plain", 5)]


def test_a_repeated_header_keeps_every_value_and_bytes_that_are_no_text_do_no_harm():
    view = content_view(b"X-Note: one\r\nx-note: two\r\n lines\r\nSubject: \xff\r\n\r\n\xfe\r\n")
    assert dict(view.headers) == {"X-Note": "one\ntwo lines", "Subject": "\ufffd"}
    assert view.text == "\ufffd"


@pytest.mark.parametrize("extra", [0, 1])
def test_a_long_body_is_cut_between_characters_and_says_so(extra):
    text = "x" * extra + "é" * (MAX_TEXT_BYTES // 2)
    view = content_view(b"Subject: Long\r\n\r\n%b\r\n" % text.encode())
    assert view.truncated == bool(extra) and view.text == text[: MAX_TEXT_BYTES // 2]
