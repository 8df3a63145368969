"""Requests as clients really write them, from the wire to the provider."""

import base64
from email.utils import formataddr

import httpx
import pytest

from sendy.intake.v1.emails_pb2 import SendEmailRequest
from sendy.intake.v1.emails_pb2_grpc import EmailServiceStub
from tests.support.account import ok, unique_address
from tests.support.rpc import bearer, channel

FILE = bytes(range(256)) * 300
FILE_IN_BASE64 = base64.b64encode(FILE).decode()


def arrived(account, provider, **fields):
    to = unique_address()
    account.send(**{"bcc": to, "to": "delivered@simulator.test"} | fields)
    return provider.wait_for(to).message


def test_every_form_of_content_and_grpc_are_one_message(stack, account, provider):
    to = unique_address()
    forms = [list(FILE), {"type": "Buffer", "data": list(FILE)}, f"data:application/pdf;base64,{FILE_IN_BASE64}"]
    emails = [account.send("k", to=to, attachments=[{"filename": "a.pdf", "content": form}]) for form in forms]
    request = SendEmailRequest(**account.email(to=[to], attachments=[{"filename": "a.pdf", "content": FILE}]))
    with channel(stack.port("api")) as connection:
        typed = EmailServiceStub(connection).SendEmail(
            request, metadata=[*bearer(account.key), ("idempotency-key", "k")]
        )

    assert {email["id"] for email in emails} == {typed.id}
    assert [part.get_content() for part in provider.wait_for(to).message.iter_attachments()] == [FILE]


def test_inline_content_id_means_content_id(account, provider):
    to, file = unique_address(), {"filename": "logo.png", "content": [1]}
    first = account.send("k", to=to, html="<img src=cid:a>", attachments=[file | {"inline_content_id": "a"}])
    again = account.send("k", to=to, html="<img src=cid:a>", attachments=[file | {"content_id": "a"}])

    assert again["id"] == first["id"]
    assert [part["Content-ID"] for part in provider.wait_for(to).message.walk()][-1] == "<a>"


def test_a_key_from_when_inline_content_id_was_ignored_still_matches(account):
    to, file = unique_address(), {"content": "YQ=="}
    account.send("k", to=to, attachments=[file])
    assert account.send("k", to=to, attachments=[file | {"inline_content_id": "a"}])["replayed"]


def test_common_files_get_their_types(account, provider):
    types = {
        "invite.ics": "text/calendar",
        "PHOTO.WEBP": "image/webp",
        "a.xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        "a.tar.gz": "application/gzip",
        "a.csv": "text/csv",
        "a.unheard-of": "application/octet-stream",
    }
    message = arrived(account, provider, attachments=[{"filename": name, "content": "YQ=="} for name in types])
    assert {part.get_filename(): part.get_content_type() for part in message.iter_attachments()} == types


def test_a_name_in_encoded_words_shows_as_the_name_and_a_subject_stays_as_given(account, provider):
    subject, injected = "=?utf-8?q?Ren=C3=A9e?=", "=?utf-8?q?a=0D=0AX-Evil:_1?="
    fields = {
        "from": formataddr(("Café, Inc.", account.sender)),
        "to": formataddr(("Renée", "delivered@simulator.test")),
        "cc": '"=?ISO-8859-1?Q?J=FCrgen?= Doe" <delivered+cc@simulator.test>',
        "reply_to": f"{injected} <a@example.org>",
    }
    message = arrived(account, provider, subject=subject, **fields)

    names = [[each.display_name for each in message[name].addresses] for name in ("From", "To", "Cc", "Reply-To")]
    assert names == [["Café, Inc."], ["Renée"], ["Jürgen Doe"], [injected]]
    assert (message["Subject"], message["X-Evil"]) == (subject, None)


@pytest.mark.parametrize("blank", [None, "", " "])
def test_a_blank_date_is_a_missing_one(account, provider, blank):
    [job] = account.send(headers={"date": blank})["jobs"]
    [date] = provider.wait_for(job["recipient"]).message.get_all("Date")
    assert date.datetime


def test_bare_message_ids_get_their_brackets(account, provider):
    headers = {
        "Message-ID": "order-1@example.com",
        "In-Reply-To": "a@b.example",
        "References": "<z@b.example> a@b.example",
    }
    message = arrived(account, provider, headers=headers)

    assert [message[name] for name in headers] == [
        "<order-1@example.com>",
        "<a@b.example>",
        "<z@b.example> <a@b.example>",
    ]
    assert {job["message_id"] for job in account.jobs()} == {"<order-1@example.com>"}


@pytest.mark.parametrize("empty", ["", [], None])
def test_an_empty_optional_value_is_an_absent_one(account, empty):
    body = account.email(attachments=[{"content": "YQ=="}])
    ok(account.post(body, "k"), 202)
    optional = ("cc", "bcc", "reply_to", "html", "headers", "tags", "scheduled_at", "expires_at", "template")
    body["attachments"][0] |= dict.fromkeys(("filename", "content_type", "content_id", "path"), empty)

    assert ok(account.post(body | dict.fromkeys(optional, empty), "k"), 202)["replayed"]
    assert ok(account.post(body | {"cc": [empty or "", None], "headers": {"Message-ID": ""}}, "k"), 202)["replayed"]


@pytest.mark.parametrize("kind", ["text/plain", "application/x-www-form-urlencoded", b"caf\xe9"])
def test_the_content_type_does_not_matter(account, kind):
    headers = {"Idempotency-Key": "k", "Content-Type": kind}
    ok(account.api.post("/emails", json=account.email(), headers=headers), 202)


def test_health_takes_no_key(stack):
    assert ok(httpx.get(stack.env["SENDY_API_URL"] + "/healthz", trust_env=False)) == {"status": "ok"}
