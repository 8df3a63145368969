"""What the bounce port takes besides standard reports."""

import smtplib

import pytest

from tests.support.account import unique_address
from tests.support.reports import daemon_mail


@pytest.fixture
def port(stack):
    with smtplib.SMTP("127.0.0.1", int(stack.env["SENDY_BOUNCE_PORT"]), "mx.test", timeout=60) as client:
        yield client


@pytest.mark.parametrize("to", ["Postmaster", "postmaster@bounces.example.com"])
def test_mail_for_the_postmaster_is_accepted(port, to):
    assert port.sendmail("ada@example.org", to, b"Subject: Hi\r\n\r\n") == {}


def test_another_domains_postmaster_is_refused(port):
    with pytest.raises(smtplib.SMTPRecipientsRefused, match="relays nothing"):
        port.sendmail("ada@example.org", "postmaster@example.org", b"Subject: Hi\r\n\r\n")


def test_a_hard_bounce_in_free_text_blocks_the_address(port, account, provider):
    to = unique_address()
    job_id = account.send_job(to=to)

    bounce = daemon_mail(f"<{to}>:\nSorry, no mailbox here by that name.")
    port.sendmail("", provider.wait_for(to).sender, bounce.decode())
    assert (account.job(job_id)["delivery_status"], account.suppressed()) == ("bounced", {to: "hard_bounce"})
