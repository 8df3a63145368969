"""What a provider's reply means for a job, and how its URL is read."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendy.intake.v1.internal_pb2 import VERDICT_RETRY
from sendy_dispatcher.providers.base import About
from sendy_dispatcher.providers.trouble import ses_refusal, smtp_refusal
from sendy_dispatcher.providers.urls import parse_providers


def meaning(outcome):
    if outcome.verdict == VERDICT_RETRY:
        return "next provider" if outcome.try_next else "retry"
    return "block" if outcome.delivery_status == "bounced" else "fail"


@pytest.mark.parametrize(
    ("stage", "code", "text", "expected"),
    [
        ("RCPT", 550, "5.1.1 <a@example.org>: User unknown", "block"),
        ("RCPT", 550, "No such user here", "block"),
        ("RCPT", 550, "5.1.0 <a@example.com>: Sender address rejected: User unknown", "fail"),
        ("RCPT", 550, "5.7.1 Rejected by policy", "fail"),
        ("RCPT", 552, "5.2.2 Over quota", "fail"),
        ("RCPT", 450, "4.1.1 User unknown", "retry"),
        ("RCPT", 554, "5.7.1 <a@example.org>: Relay access denied", "next provider"),
        ("RCPT", 421, "4.3.2 Shutting down", "next provider"),
        ("MAIL", 530, "5.7.0 Authentication required", "next provider"),
        ("MAIL", 451, "4.3.0 Not now", "next provider"),
        ("MAIL", 550, "5.1.1 User unknown", "fail"),
        ("DATA", 554, "Message rejected: Email address is not verified.", "next provider"),
        ("DATA", 454, "Throttling failure: Maximum sending rate exceeded.", "next provider"),
        ("DATA", 451, "4.3.0 Queue file write error", "retry"),
        ("DATA", 554, "5.6.0 Bad content", "fail"),
    ],
)
def test_smtp_replies(stage, code, text, expected):
    assert meaning(smtp_refusal(stage, code, text)) == expected


def refusal(stage, reply, recipient="ada@example.org"):
    return smtp_refusal(stage, int(reply[:3]), reply[4:], recipient)


@pytest.mark.parametrize("stage", ["MAIL", "RCPT", "DATA"])
@pytest.mark.parametrize(
    "reply",
    [
        "550 5.4.5 Daily user sending quota exceeded. For more, go to https://support.example/a 5-20.1 - gsmtp",
        "550 5.4.5 Daily sending quota exceeded",
        "550 5.7.1 Daily SMTP relay limit exceeded for customer",
        "450 4.2.1 Peak SMTP relay limit exceeded for customer",
        "554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException.MapiExceptionMaxSubmissionExceeded;"
        " Failed to process message due to a permanent exception with message Cannot submit message.",
        "554 Access denied: User `arn:aws:iam::1:user/a' is not authorized to perform `ses:SendRawEmail'",
        "554 Access denied: User arn:aws:iam::1:user/a is not authorized to perform ses:SendRawEmail",
        "554 Message rejected: Sending paused for this account.",
        "502 5.7.0 Your SMTP account is not yet activated. Please contact us at contact@relay.example",
        "504 5.5.2 <localhost>: Helo command rejected: need fully-qualified hostname",
        "554 5.7.1 <unknown[192.0.2.1]>: Client host rejected: Access denied",
        "432 4.3.2 Concurrent connections limit exceeded",
        "454 Throttling failure: Daily message quota exceeded",
    ],
)
def test_trouble_with_the_operators_account_counts_against_the_provider(stage, reply):
    outcome = refusal(stage, reply)
    assert (meaning(outcome), outcome.about) == ("next provider", About.PROVIDER)


@pytest.mark.parametrize(
    ("stage", "reply", "expected"),
    [
        ("RCPT", "450 4.2.1 You have hit the rate limit for this mailbox", "retry"),
        ("DATA", "450 4.7.1 Rate limit for this mailbox", "retry"),
        ("RCPT", "421 4.2.1 The user you are trying to contact is receiving mail too quickly", "retry"),
        ("RCPT", "450 4.1.1 <ada@example.org>: Recipient address rejected: it said: daily quota exceeded", "retry"),
        ("RCPT", "552 5.2.2 The mailbox has reached its daily limit", "fail"),
        ("RCPT", "550 5.2.1 User has exceeded the hourly receiving limit", "fail"),
        ("RCPT", "454 4.7.1 <ada@example.org>: Relay access denied", "next provider"),
        ("RCPT", "553 5.6.7 Non-ASCII addresses are not permitted", "fail"),
        ("MAIL", "450 4.1.8 <hi@example.com>: Sender address rejected: Domain not found", "next provider"),
        ("MAIL", "450 4.7.1 <hi@example.com>: Slow down", "next provider"),
        ("MAIL", "550 5.7.1 Daily limit exceeded for this sender", "next provider"),
        ("DATA", "550 5.7.60 SMTP; Client does not have permissions to send as this sender", "next provider"),
        ("DATA", "554 5.2.0 STOREDRV.Submission.Exception:SendAsDeniedException.MapiException; No", "next provider"),
        ("DATA", "550 The from address does not match a verified Sender Identity.", "next provider"),
        (
            "DATA",
            "554 Access denied: User `a' is not authorized on `arn:aws:ses:r:1:identity/a.example'",
            "next provider",
        ),
        ("DATA", "554 Transaction failed: Illegal header 'Daily sending quota exceeded'.", "fail"),
    ],
)
def test_a_reply_about_one_recipient_sender_or_message_does_not(stage, reply, expected):
    outcome = refusal(stage, reply)
    assert meaning(outcome) == expected and outcome.about is not About.PROVIDER


PHRASES = st.sampled_from(["throttle", "helo", "sending-paused", "sendasdenied", "sender", "spam", "greylist"])


@given(
    stage=st.sampled_from(["RCPT", "DATA"]),
    reply=st.sampled_from(["450 <{address}>: Later", "450 {address} later", "550 No {domain}", "554 {local}: No"]),
    local=PHRASES | st.sampled_from(['"daily quota exceeded"', '"a> rate limit <b"']),
    label=PHRASES,
)
def test_what_a_reply_echoes_of_the_address_never_changes_its_meaning(stage, reply, local, label):
    def judged(local, domain):
        address = f"{local}@{domain}"
        outcome = refusal(stage, reply.format(address=address, local=local, domain=domain), address)
        return meaning(outcome), outcome.about

    assert judged(local, f"{label}.example.org") == judged("ada", "example.org")


@pytest.mark.parametrize(
    ("name", "status", "text", "expected"),
    [
        ("TooManyRequestsException", 429, "", "next provider"),
        ("LimitExceededException", 400, "", "next provider"),
        ("SendingPausedException", 400, "", "next provider"),
        ("AccountSuspendedException", 400, "", "next provider"),
        ("MailFromDomainNotVerifiedException", 400, "", "next provider"),
        ("NotFoundException", 404, "", "next provider"),
        ("MessageRejected", 400, "Email address is not verified.", "next provider"),
        ("MessageRejected", 400, "Bad content", "fail"),
        ("BadRequestException", 400, "Illegal address", "fail"),
        ("MessageRejected", 400, "Sending paused for this account.", "next provider"),
        ("InternalFailure", 500, "", "retry"),
    ],
)
def test_ses_errors(name, status, text, expected):
    assert meaning(ses_refusal(name, status, text)) == expected


@pytest.mark.parametrize(
    "url",
    [
        *("relay.example:25", "smtp://u:se/cret@h", "smtp://u:secret", "smtp://h?rate=x", "smtp://h?typo=1"),
        *("smtp://h?name=good", "smtp://h?name=a b", "smtp://h?name=simulator", "smtp://h?default=no"),
        *("smtp://h?kind=secret", "ses://r?kind=postfix", "smtp://h?return_path=x", "smtp://h?webhook_key=secret"),
        "smtp://h?kind=sendgrid&webhook_key=secret",
    ],
)
def test_a_bad_provider_url_is_refused_without_showing_its_password(url):
    with pytest.raises(ValueError, match="URL 2") as caught:
        parse_providers(f"smtp://good?name=good, {url}")
    assert "cret" not in str(caught.value)


def test_provider_options_are_read_as_people_paste_them():
    named, first, second = parse_providers(
        "smtps://h?name=news&kind=Mailgun&webhook_key=a+b/c==&default=False&return_path=sender, smtp://a@h, smtp://b@h"
    )
    assert (named.name, named.kind, named.webhook_key) == ("news", "mailgun", "a+b/c==")
    assert named.keeps_return_path and not named.is_default
    assert (first.name, second.name) == ("smtp://h:25", "smtp://h:25#2")
    with pytest.raises(ValueError, match="default=false"):
        parse_providers("smtp://h?default=false")
