"""What a provider's reply means for a job, and how its URL is read."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendy.intake.v1.internal_pb2 import VERDICT_RETRY
from sendy_dispatcher.providers.base import About
from sendy_dispatcher.providers.trouble import ses_refusal, smtp_refusal
from sendy_dispatcher.providers.urls import parse_providers

OAUTH = "auth=xoauth2&client_id=id&client_secret=secret&token_url=https://login.example/token"


def meaning(outcome):
    if outcome.may_be_final:
        return "unclear"
    if outcome.verdict == VERDICT_RETRY:
        return "next provider" if outcome.try_next else "retry"
    if outcome.try_next:
        return "fail if all do"
    return "block" if outcome.delivery_status == "bounced" else "fail"


@pytest.mark.parametrize(
    ("stage", "code", "text", "expected"),
    [
        ("RCPT", 550, "5.1.1 <a@example.org>: User unknown", "block"),
        ("RCPT", 550, "No such user here", "block"),
        ("RCPT", 550, "5.1.0 <a@example.com>: Sender address rejected: User unknown", "unclear"),
        ("RCPT", 550, "5.7.1 Rejected by policy", "unclear"),
        ("RCPT", 552, "5.2.2 Over quota", "fail"),
        ("RCPT", 450, "4.1.1 User unknown", "retry"),
        ("RCPT", 554, "5.7.1 <a@example.org>: Relay access denied", "unclear"),
        ("RCPT", 421, "4.3.2 Shutting down", "next provider"),
        ("MAIL", 530, "5.7.0 Authentication required", "next provider"),
        ("MAIL", 451, "4.3.0 Not now", "next provider"),
        ("MAIL", 550, "5.1.1 User unknown", "unclear"),
        ("DATA", 554, "Message rejected: Email address is not verified.", "next provider"),
        ("DATA", 454, "Throttling failure: Maximum sending rate exceeded.", "next provider"),
        ("DATA", 451, "4.3.0 Queue file write error", "retry"),
        ("DATA", 554, "5.6.0 Bad content", "fail"),
        ("DATA", 554, "5.7.1 Your message contains a virus", "fail"),
        ("DATA", 554, "5.4.6 Too many hops", "fail"),
        ("RCPT", 550, "5.7.1 <a@example.org>: Recipient address rejected: Not wanted here", "fail"),
        ("RCPT", 550, "5.2.1 The email account that you tried to reach is disabled", "fail"),
        ("RCPT", 550, "Mailbox size limit exceeded", "fail"),
        ("RCPT", 554, "5.7.1 <a@example.org>: Recipient address rejected: Access denied", "unclear"),
        ("RCPT", 550, "5.7.1 Trial accounts may write only to a verified recipient", "unclear"),
        ("DATA", 554, "5.7.1 We suspect you of sending spam", "unclear"),
        ("DATA", 554, "5.7.0 Not this one", "unclear"),
        ("MAIL", 550, "5.7.1 Spam is not welcome", "unclear"),
        ("MAIL", 552, "5.3.4 Message size exceeds fixed limit", "fail if all do"),
        ("DATA", 552, "Message exceeds the 10 MB limit", "fail if all do"),
        ("DATA", 554, "Message size is over quota", "fail if all do"),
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


@pytest.mark.parametrize("stage", ["MAIL", "RCPT", "DATA"])
@pytest.mark.parametrize(
    "reply",
    [
        "550 Too many requests. You can only make 10 requests per second.",
        "550 Too many requests. See the rate limit response headers for more information.",
        "550 5.7.1 Rate limit exceeded",
        "554 5.6.0 Ratelimited, to keep spam down",
        "550 5.1.1 Limit reached",
        "552 5.7.0 Please try again in 10 minutes",
        "550 Requested action not taken: mailbox unavailable. Mail send limit exceeded",
        "554 5.7.1 <ada@example.org>: Recipient address rejected: Policy rejection, quota exceeded",
        "550 5.2.2 Sending quota exceeded for this mailbox",
        "554 Your plan allows 100 emails/day",
        "550 Quota exceeded: 500 MB used, try again later",
        "554 Queue size limit reached, try again later",
        "550 5.7.1 Outbound spam protection: service disabled",
    ],
)
def test_a_limit_is_temporary_under_any_code(stage, reply):
    outcome = refusal(stage, reply)
    assert meaning(outcome) == "next provider" and outcome.about in (About.LIMIT, About.PROVIDER)


@pytest.mark.parametrize(
    ("stage", "reply", "expected"),
    [
        ("RCPT", "450 4.2.1 You have hit the rate limit for this mailbox", "retry"),
        ("DATA", "450 4.7.1 Rate limit for this mailbox", "retry"),
        ("RCPT", "421 4.2.1 The user you are trying to contact is receiving mail too quickly", "retry"),
        (
            "RCPT",
            "450 4.1.1 <ada@example.org>: Recipient address rejected: it said: daily quota exceeded",
            "next provider",
        ),
        ("RCPT", "552 5.2.2 The mailbox has reached its daily limit", "fail"),
        ("RCPT", "550 5.2.1 User has exceeded the hourly receiving limit", "fail"),
        ("RCPT", "454 4.7.1 <ada@example.org>: Relay access denied", "next provider"),
        ("RCPT", "553 5.6.7 Non-ASCII addresses are not permitted", "fail if all do"),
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
        ("BadRequestException", 400, "Illegal address", "fail if all do"),
        ("MessageRejected", 400, "Not this one", "unclear"),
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
        *("smtp://h?kind=sendgrid&webhook_key=secret", "smtps://h?replace_dkim=true", "smtps://h?broadcast_stream=a"),
        *("smtps://u@h?client_secret=secret", "smtps://u@h?auth=xoauth2&client_secret=secret", f"smtps://h?{OAUTH}"),
    ],
)
def test_a_bad_provider_url_is_refused_without_showing_its_password(url):
    with pytest.raises(ValueError, match="URL 2") as caught:
        parse_providers(f"smtp://good?name=good, {url}")
    assert "cret" not in str(caught.value).replace("`client_secret`", "")


def test_provider_options_are_read_as_people_paste_them():
    named, first, second = parse_providers(
        "smtps://h?name=news&kind=Mailgun&webhook_key=a+b/c==&default=False&return_path=sender, smtp://a@h, smtp://b@h"
    )
    assert (named.name, named.kind, named.webhook_key) == ("news", "mailgun", "a+b/c==")
    assert named.keeps_return_path and not named.is_default
    assert (first.name, second.name) == ("smtp://h:25", "smtp://h:25#2")
    with pytest.raises(ValueError, match="default=false"):
        parse_providers("smtp://h?default=false")


@pytest.mark.parametrize(
    "url",
    [
        "smtp://u:secret@relay.example?rate=1",
        "SMTP://u:secret@10.0.0.1:587?cleartext=false",
        "smtp://u:secret@127.0.0.1.example?rate=1",
        f"smtp://u@relay.example?{OAUTH}",
        f"smtps://u@relay.example?{OAUTH.replace('https', 'http')}",
    ],
)
def test_a_secret_crosses_a_network_in_the_clear_only_if_the_operator_asks(url):
    with pytest.raises(ValueError, match=r"in the clear.*`cleartext=true`"):
        parse_providers(url)
    assert parse_providers(f"{url}&cleartext=true")


def test_loopback_and_a_relay_with_no_login_need_no_tls():
    assert len(parse_providers("smtp://u:p@localhost,smtp://u:p@127.0.0.2,smtp://u:p@[::1],smtp://postfix")) == 4


def test_microsofts_scope_need_not_be_given():
    [url] = parse_providers(f"smtp+starttls://me%40example.com@smtp.office365.com?{OAUTH}")
    assert (url.username, url.oauth.scope) == ("me@example.com", "https://outlook.office365.com/.default")
    assert "secret" not in repr(url)


def test_a_providers_own_host_needs_no_kind():
    hosts = ["SMTP.SendGrid.net", "smtp.eu.mailgun.org", "smtp.postmarkapp.com.", "email-smtp.eu-west-1.amazonaws.com"]
    urls = parse_providers(",".join(f"smtps://{host}" for host in [*hosts, "smtp.sendgrid.net.example"]))
    assert [url.kind for url in urls] == ["sendgrid", "mailgun", "postmark", "ses", ""]
