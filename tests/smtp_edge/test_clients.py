"""Unmodified mail libraries, pointed at the stack."""

import base64
import smtplib
import ssl
from email.message import EmailMessage, MIMEPart
from email.mime.image import MIMEImage
from email.utils import make_msgid
from pathlib import Path

import django
import pytest
from django.conf import settings
from django.core import mail

from tests.support.account import job_ids_in, unique_address

# One message with HTML, an attachment and an inline image, as nodemailer 10.6 built it twice.
NODEMAILER = Path(__file__).parent.parent / "fixtures/nodemailer"
RECEIPT = bytes(range(256)) * 4
LOGO = b"\x89PNG\r\n\x1a\n" + bytes(range(64))


def files_in(message):
    return {part.get_filename(): part.get_content() for part in message.walk() if part.get_filename()}


@pytest.fixture
def django_backend(stack, account):
    if not settings.configured:
        settings.configure()
    mail.utils.DNS_NAME._fqdn = "client.test"  # or Django asks DNS for this machine's name
    return mail.get_connection(
        "django.core.mail.backends.smtp.EmailBackend",
        host="127.0.0.1",
        port=int(stack.env["SENDY_SMTP_PORT"]),
        username="sendy",
        password=account.key,
        timeout=60,
    )


@pytest.mark.parametrize("implicit_tls", [False, True])
def test_smtplib_sends_over_tls(stack, account, provider, implicit_tls):
    to, bcc = unique_address(), unique_address()
    message = EmailMessage()
    message["From"], message["To"], message["Bcc"], message["Subject"] = account.sender, f"Åsa <{to}>", bcc, "Grüße"
    message.set_content("Schön.\n.\nThat was a lone dot.")
    message.add_attachment(RECEIPT, "application", "pdf", filename="receipt.pdf")
    trust = ssl.create_default_context(cafile=stack.data / "config/smtp-cert.pem")

    if implicit_tls:
        client = smtplib.SMTP_SSL("127.0.0.1", int(stack.env["SENDY_SMTPS_PORT"]), "client.test", context=trust)
    else:
        client = smtplib.SMTP("127.0.0.1", int(stack.env["SENDY_SMTP_PORT"]), "client.test")
        client.starttls(context=trust)
    with client:
        client.login("sendy", account.key)
        assert client.send_message(message) == {}

    for recipient in (to, bcc):
        arrived = provider.wait_for(recipient).message
        assert (arrived["Subject"], arrived["To"], arrived["Bcc"]) == ("Grüße", f"Åsa <{to}>", None)
        assert arrived.get_body().get_content().splitlines() == ["Schön.", ".", "That was a lone dot."]
        assert files_in(arrived) == {"receipt.pdf": RECEIPT}


def send_with_django(backend, sender, to, receipt):
    content_id = make_msgid(domain="shop.example")
    message = mail.EmailMultiAlternatives(
        "Your receipt – order 1042", "Thank you.", sender, [to], headers={"Sendy-Idempotency-Key": "receipt/1042"}
    )
    message.attach_alternative(f'<p>Danke schön.</p><img src="cid:{content_id[1:-1]}">', "text/html")
    if django.VERSION < (6,):
        logo = MIMEImage(LOGO, "png")
        logo["Content-ID"] = content_id
        logo.add_header("Content-Disposition", "inline", filename="logo.png")
    else:
        logo = MIMEPart()
        logo.set_content(LOGO, "image", "png", disposition="inline", filename="logo.png", cid=content_id)
    message.attach(logo)
    message.attach("receipt.pdf", receipt, "application/pdf")
    return backend.send_messages([message])


def test_django_rebuilding_a_message_is_a_replay_and_a_changed_byte_is_a_conflict(django_backend, account, provider):
    to = unique_address()
    assert send_with_django(django_backend, account.sender, to, RECEIPT) == 1
    assert send_with_django(django_backend, account.sender, to, RECEIPT) == 1
    with pytest.raises(smtplib.SMTPDataError) as conflict:
        send_with_django(django_backend, account.sender, to, RECEIPT[:500] + b"!" + RECEIPT[501:])

    assert (conflict.value.smtp_code, conflict.value.smtp_error[:5]) == (554, b"5.5.0")
    [job] = account.jobs()
    account.wait(job["id"])
    [arrived] = provider.stored[to]
    assert files_in(arrived.message) == {"logo.png": LOGO, "receipt.pdf": RECEIPT}


def test_nodemailer_rebuilding_a_message_is_a_replay_and_a_changed_byte_is_a_conflict(account):
    first, rebuilt = (
        (NODEMAILER / name).read_text().replace("hi@shop.example", account.sender).replace("\n", "\r\n").encode()
        for name in ("first.eml", "rebuilt.eml")
    )
    changed = rebuilt.replace(base64.b64encode(b"Order 1042: 19.00 EUR"), base64.b64encode(b"Order 1042: 18.00 EUR"))
    assert len({first, rebuilt, changed}) == 3
    to = [unique_address()]

    job_ids = job_ids_in(account.submit(first, to))
    assert job_ids_in(account.submit(rebuilt, to)) == job_ids
    code, text = account.submit(changed, to)
    assert (code, text[:5]) == (554, "5.5.0")
    assert [job["id"] for job in account.jobs()] == job_ids
