"""What reaches the reader of a template, a placeholder, a calendar file or a signed message."""

import base64
import re
from pathlib import Path

import pytest

from sendy_common.mail.transport import spoils_signature
from sendy_intake.submissions.attachment_types import completed
from tests.intake.templates.test_templates import body_of, email, invalid, preview, save
from tests.support.account import job_ids_in, ok, unique_address

GUIDE = Path(__file__).parents[3] / "docs/templates.md"
INVITATION = (
    "BEGIN:VCALENDAR\r\nMETHOD:REQ\r\n UEST\r\nBEGIN:VEVENT\r\nLOCATION:Zürich\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"
)


def signed(text):
    """The head and the body of a message whose first part is signed."""
    parts = f"--b\r\nContent-Type: text/plain\r\n\r\n{text}\r\n"
    parts += "--b\r\nContent-Type: application/pkcs7-signature\r\n\r\nAA==\r\n--b--\r\n"
    return f'Content-Type: multipart/signed; protocol="application/pkcs7-signature"; boundary=b\r\n\r\n{parts}'.encode()


def test_the_guides_receipt_renders_as_it_shows_in_both_languages(account):
    section = GUIDE.read_text().partition("## A receipt")[2].partition("\n## ")[0]
    english, german, variables, *shown = re.findall(r"```\w*\n(.*?)```", section, re.DOTALL)
    save(account, text=english, locales={"de": {"text": german}})

    for locale, expected in zip(("en", "de"), shown, strict=True):
        request = f'{{"locale": "{locale}", "variables": {variables}}}'
        text = ok(account.api.post("/templates/hello/preview", content=request))["text"]
        assert text.replace("\xa0", " ") == expected


def test_a_send_and_a_preview_keep_the_order_and_the_fractions_of_variables(account, provider):
    save(account, text="{{ a | divided_by: b }} {{ a }}{% for each in plan %} {{ each[0] }}{% endfor %}")
    variables = {"a": 10.0, "b": 4, "plan": dict.fromkeys("zamb", 1)}
    request = email(account, variables=variables)
    first = ok(account.post(request, "k"), 202)

    assert body_of(provider.wait_for(request["to"]).message, "plain") == "2.5 10 z a m b"
    assert preview(account, variables=variables)["text"] == "2.5 10 z a m b"
    request["template"]["variables"] = {"plan": dict.fromkeys("abmz", 1.0), "b": 4, "a": 10}
    assert ok(account.post(request, "k"), 202)["id"] == first["id"]
    assert "`variables_json`" in invalid(account.api.post("/templates/hello/preview", json={"variables_json": "[]"}))


def test_a_refused_batch_lists_every_email_that_could_not_be_rendered(account):
    save(account, text="{{ total | money: 'EUR' }}")
    totals = [email(account, variables={"total": total}) for total in ("1,5", 2, "free")]
    errors = account.post([account.email(), *totals, email(account, "other")], path="/emails/batch").json()["errors"]

    assert [(each["index"], each["field"]) for each in errors] == [(1, "template"), (3, "template"), (4, "template")]
    assert "line 1: in `money`, the variable `total` is '1,5'" in errors[0]["message"] and account.jobs() == []
    assert account.api.post("/templates", json={"name": "a", "html": "{% if %}"}).json()["field"] == "html"


def test_a_locale_must_be_a_language_and_sends_no_text_in_another(account, provider):
    for name in ("German", "jp", "de-YY"):
        misnamed = {"name": "a", "text": "a", "locales": {name: {"text": "b"}}}
        assert "not a language tag" in invalid(account.api.post("/templates", json=misnamed))
    save(account, html="<p>Hello</p>", text="Hello", locales={"de": {"html": "<p>Hallo {{ 0.5 | number }}</p>"}})

    for locale in ("de_AT.UTF-8", "fr-CH, fr;q=0.9, de;q=0.7"):
        ok(account.post(request := email(account, locale=locale)), 202)
        message = provider.wait_for(request["to"]).message
        assert (message.get_content_type(), body_of(message, "html")) == ("text/html", "<p>Hallo 0,5</p>")


def test_a_bulk_sends_own_body_gets_its_link_and_nothing_else_is_rendered(account, provider):
    ok(account.api.post("/streams", json={"name": "digest", "kind": "bulk"}))
    ok(account.api.post("/streams", json={"name": "alerts"}))
    bodies = {"html": '<a href="{{ unsubscribe_url }}">{{ name }}</a>', "text": "{{unsubscribe_url}}"}
    bulk, other = (account.email(to=unique_address(), stream=stream, **bodies) for stream in ("digest", "alerts"))
    ok(account.post([bulk, other], path="/emails/batch"), 202)

    message = provider.wait_for(bulk["to"]).message
    link = message["List-Unsubscribe"].strip("<> ")
    assert (body_of(message, "html"), body_of(message, "plain")) == (f'<a href="{link}">{{{{ name }}}}</a>', link)
    assert body_of(provider.wait_for(other["to"]).message, "html") == bodies["html"]
    assert "one recipient" in invalid(account.post(bulk | {"cc": unique_address()}))


def test_liquid_in_the_own_subject_of_a_send_with_a_template_is_refused(account):
    save(account)
    response = account.post(email(account, subject="Hi {{ name }}"))

    assert "not rendered" in invalid(response) and response.json()["field"] == "subject"


def test_an_invitation_arrives_with_its_charset_and_method(account, provider):
    to, file = unique_address(), {"filename": "a.ics", "content": base64.b64encode(INVITATION.encode()).decode()}
    account.send(to=to, attachments=[file])

    [part] = provider.wait_for(to).message.iter_attachments()
    assert (part.get_content_type(), part.get_param("method"), part.get_content()) == (
        "text/calendar",
        "REQUEST",
        INVITATION,
    )


@pytest.mark.parametrize(
    ("declared", "content", "added"),
    [
        ("text/calendar", b"BEGIN:VCALENDAR\nmethod:cancel\n", "; charset=utf-8; method=CANCEL"),
        ("text/calendar; method=PUBLISH; Charset=latin1", INVITATION.encode(), ""),
        ("text/calendar", b"DESCRIPTION:The\r\n METHOD:REQUEST\r\n", "; charset=utf-8"),
        ("text/csv", "Zürich".encode(), "; charset=utf-8"),
        ("text/csv", "Zürich".encode("utf-16"), "; charset=utf-16"),
        ("text/csv", "Zürich".encode("cp1252"), ""),
        ("application/pdf", "Zürich".encode(), ""),
    ],
)
def test_a_files_type_gains_only_what_the_file_shows(declared, content, added):
    assert completed(declared, content) == declared + added


def test_signed_mail_arrives_intact_or_is_refused_with_the_cause(account, provider):
    head, to = f"From: {account.sender}\r\nSubject: Signed\r\n".encode(), unique_address()

    job_ids_in(account.submit(head + signed("x" * 998), [to]))
    assert provider.wait_for(to).content.endswith(signed("x" * 998).partition(b"\r\n\r\n")[2])
    code, reply = account.submit(head + signed("x" * 999), [to])
    assert code == 554 and "over 998 bytes" in str(reply) and "signature" in str(reply)


def test_only_a_change_to_what_is_signed_spoils_a_signature():
    assert not spoils_signature(signed("Zürich").replace(b"\r\n", b"\n"))
    assert not spoils_signature(signed("a").replace(b"AA==", b"A" * 1000))
    assert not spoils_signature(signed("a" * 999).replace(b"/signed", b"/mixed"))
    assert spoils_signature(signed("Zürich"), eight_bit=False)
    assert spoils_signature(b"Content-Type: message/rfc822\r\n\r\n" + signed("a\0"))
