"""What a provider's reply, or a bounce, means for a job."""

from collections import Counter
from pathlib import Path

import pytest

from sendy.intake.v1.internal_pb2 import VERDICT_RETRY
from sendy_dispatcher.feedback.hardness import is_hard
from sendy_dispatcher.feedback.reports import read_report
from sendy_dispatcher.providers.trouble import ses_refusal, smtp_refusal
from sendy_dispatcher.providers.urls import parse_providers
from tests.support.reports import bounce_mail

SAMPLES = Path(__file__).parents[3] / "shared/bounces"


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
        ("InternalFailure", 500, "", "retry"),
    ],
)
def test_ses_errors(name, status, text, expected):
    assert meaning(ses_refusal(name, status, text)) == expected


@pytest.mark.parametrize(
    ("status", "diagnostic", "hard"),
    [
        ("5.1.1", "", True),
        ("5.1.10", "556 Null MX", True),
        ("5.0.0", "550 5.1.1 Go away", True),
        ("5.0.0", "550 Invalid recipient", True),
        ("5.1.1", "550 <spam-quota@example.org> does not exist", True),
        ("5.4.4", "Host or domain name not found", True),
        ("5.4.4", "The name server gave a malformed reply", False),
        ("4.1.1", "User unknown, and we gave up retrying", False),
        ("5.1.8", "553 Domain does not exist", False),
        ("5.0.0", "553 Domain of sender address a@example.com does not exist", False),
        ("5.1.1", "550 Your IP is blocked", False),
        ("5.2.1", "550 The account is receiving mail too quickly", False),
        ("5.7.26", "550 Unauthenticated mail from an unknown user", False),
        ("5.0.0", "550 Rejected", False),
    ],
)
def test_bounces(status, diagnostic, hard):
    assert is_hard(status, diagnostic) == hard


@pytest.mark.parametrize(
    ("action", "status", "expected"),
    [
        ("failed", "4.4.7", "soft_bounced"),
        ("Delayed", "4.4.1", "delayed"),
        ("delivered", "2.0.0", "delivered"),
        ("relayed", "2.0.0", None),
    ],
)
def test_the_action_of_a_report(action, status, expected):
    report = read_report(bounce_mail("a@example.org", status, "Said so", action))
    assert (report and report.delivery_status) == expected


@pytest.mark.skipif(not SAMPLES.exists(), reason="needs Sisimai's public samples beside the checkout")
def test_real_bounces_block_when_they_should():
    totals, blocked = Counter(), Counter()
    for line in (SAMPLES / "labels.tsv").read_text().splitlines()[1:]:
        name, label = line.split("\t")
        report = read_report((SAMPLES / name).read_bytes())
        totals[label] += 1
        blocked[label] += bool(report and report.delivery_status in ("bounced", "complained"))
    assert blocked["hard"] >= 0.9 * totals["hard"] and blocked["soft"] <= 0.03 * totals["soft"]
    assert (blocked["abuse"], blocked["auth-failure"]) == (totals["abuse"], 0)


@pytest.mark.parametrize(
    "url", ["relay.example:25", "smtp://u:se/cret@h", "smtp://u:secret", "smtp://h?rate=x", "smtp://h?typo=1"]
)
def test_a_bad_provider_url_is_refused_without_showing_its_password(url):
    with pytest.raises(ValueError, match="URL 2") as caught:
        parse_providers(f"smtp://good, {url}")
    assert "cret" not in str(caught.value)
