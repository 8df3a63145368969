"""What arrives is what was sent, and its signature holds."""

import base64
import email.policy
import random
from email.message import EmailMessage

import pytest

from tests.support.account import job_ids_in, ok, unique_address
from tests.support.signatures import verifies


def relayed(account, provider, message):
    to = unique_address()
    job_ids_in(account.submit(message, [to]))
    return provider.wait_for(to)


def composed(account, provider, **fields):
    to = unique_address()
    account.send(to=to, **fields)
    return provider.wait_for(to)


def records_of(account):
    return ok(account.api.get("/domains"))["data"][0]["records"]


def test_smtp_mail_goes_by_envelope_and_loses_only_its_bcc_and_sendy_headers(account, provider):
    kept = ["To:  Somebody Else <else@example.org>", "Date: Mon, 1 Jan 2024 00:00:00 +0000", "Message-Id: <1@a.test>"]
    message = account.message("BCC: a@example.org,\r\n b@example.org", *kept, "Sendy-Tag: a=b", "Sendy-X: y", key="k")

    received = relayed(account, provider, message)
    assert received.content.endswith(account.message(*kept))
    assert received.message.keys()[:3] == ["X-Sendy-Job", "DKIM-Signature", "From"]
    assert "else@example.org" not in provider.stored


def test_a_missing_date_and_message_id_are_added(account, provider):
    message = relayed(account, provider, account.message()).message
    assert message["Date"].datetime and message["Message-ID"] == account.jobs()[0]["message_id"]


def test_a_pdf_an_inline_image_and_a_calendar_part_arrive_as_the_same_bytes(account, provider):
    message = EmailMessage(email.policy.SMTP)
    message["From"], message["Date"], message["Message-ID"] = account.sender, "1 Jan 2024 00:00 +0000", "<1@a.test>"
    message.set_content("Grüße", cte="8bit")
    message.add_alternative("BEGIN:VCALENDAR\r\nEND:VCALENDAR\r\n", subtype="calendar", params={"method": "REQUEST"})
    message.add_attachment(random.randbytes(3000), "image", "png", cid="<logo>", disposition="inline")
    message.add_attachment(random.randbytes(9000), "application", "pdf", filename="a.pdf")

    received = relayed(account, provider, message.as_bytes())
    assert received.content.endswith(message.as_bytes()) and "BODY=8BITMIME" in received.options


@pytest.mark.parametrize(
    "body",
    ["", "end\r\n\r\n\r\n", ".\r\n..\r\n.a\r\n", "bare\n.line\nfeeds\n", "a \t b \r\n \r\n", "é" * 2000 + "\r\n"],
)
def test_awkward_bodies_arrive_whole_and_dkim_verifies(account, provider, body):
    received = relayed(account, provider, account.message(body=body))

    assert verifies(received.content, records_of(account))
    assert received.message.get_payload(decode=True).decode().splitlines() == body.splitlines()
    assert max(map(len, received.content.split(b"\r\n"))) <= 998


def test_a_long_unsubscribe_url_stays_a_url_and_is_signed(account, provider):
    url = f"<https://shop.example/unsubscribe?token={'x' * 200}>"
    headers = {"List-Unsubscribe": url, "List-Unsubscribe-Post": "List-Unsubscribe=One-Click"}
    content = composed(account, provider, headers=headers).content

    assert f"List-Unsubscribe: {url}\r\n".encode() in content
    assert verifies(content, records_of(account))
    assert not verifies(content.replace(b"token=", b"taken="), records_of(account))
    assert not verifies(content.replace(b"One-Click", b"Two-Click"), records_of(account))


def test_the_whole_request_becomes_the_message(account, provider):
    hidden, name = unique_address(), "Müller, Söhne & Töchter, Gesellschaft mit beschränkter Haftung, Abteilung Süd"
    files = [
        {"filename": "Prüfung 請求書.pdf", "content": "JVBERg=="},
        {"content": "AAEC"},
        {"filename": "logo.png", "content": "iVBORw==", "content_id": "logo"},
    ]
    fields = {
        "from": f"{name} <{account.sender}>",
        "cc": "Doe, Jo <jo@münchen.example>",
        "reply_to": "help@example.org",
    }
    received = composed(account, provider, **fields, bcc=hidden, html='<img src="cid:logo">', attachments=files)

    message = received.message
    assert [address.display_name for address in message["From"].addresses] == [name]
    assert (message["Cc"], message["Reply-To"]) == ('"Doe, Jo" <jo@xn--mnchen-3ya.example>', "help@example.org")
    assert hidden.encode() not in provider.wait_for(hidden).content
    leaves = [(p.get_content_type(), p.get_filename(), p["Content-ID"]) for p in message.walk() if not p.is_multipart()]
    assert leaves[2:] == [
        ("image/png", "logo.png", "<logo>"),
        ("application/pdf", "Prüfung 請求書.pdf", None),
        ("application/octet-stream", None, None),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["http", "smtp"])
def test_a_25_mb_attachment_goes_through_byte_for_byte(account, provider, way):
    data = random.Random(1).randbytes(25 * 1024 * 1024)
    if way == "http":
        received = composed(account, provider, attachments=[{"content": base64.b64encode(data).decode()}])
        encoded = received.content.rpartition(b"\r\n\r\n--")[0].rpartition(b"\r\n\r\n")[2]
    else:
        message = account.message("Content-Transfer-Encoding: base64", key="k", body=base64.encodebytes(data))
        received = relayed(account, provider, message)
        encoded = received.content.partition(b"\r\n\r\n")[2]
    del provider.stored[received.recipient]
    assert base64.b64decode(encoded) == data


@pytest.mark.slow
def test_a_large_email_to_100_recipients_is_stored_once(stack, account):
    content = base64.b64encode(random.Random(1).randbytes(25 * 1024 * 1024)).decode()
    size = "SELECT pg_total_relation_size('bodies')"
    before = stack.sql("intake", size)[0][0]

    account.send(to=[f"delivered+{n}@simulator.test" for n in range(100)], attachments=[{"content": content}])
    assert stack.sql("intake", size)[0][0] - before < 1.2 * len(content)
    account.wait_for_credits(0)
