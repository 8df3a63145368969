"""Which bounces block an address."""

import base64
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendy_common.mail.hardness import is_hard
from sendy_dispatcher.feedback.reports import read_report
from tests.support.reports import bounce_mail, complaint_mail, daemon_mail

SAMPLES = Path(__file__).parents[3] / "shared/bounces"
OWN_SAMPLES = sorted(Path(__file__).parents[1].glob("fixtures/bounces/*/*.eml"))
UNKNOWN = "550 5.1.1 <a@example.org>: User unknown"
FAILED = "Your message to a@example.org could not be delivered.\n\n"


def status_of(content):
    report = read_report(content)
    return report and report.delivery_status


@pytest.mark.parametrize(
    ("status", "diagnostic"),
    [
        ("5.1.1", ""),
        ("5.1.10", "556 Null MX"),
        ("5.0.0", "550 5.1.1 Go away"),
        ("5.0.0", "550 Invalid recipient"),
        ("5.1.1", "550 <spam-quota@example.org> does not exist"),
        ("5.4.4", "Host or domain name not found"),
        ("5.1.2", "550 Host unknown (Name server: example.org: host not found)"),
        ("", "550 No such user at spamfilter.example.org"),
        ("", "550 5.7.1 No such user!"),
        ("", "550-5.2.1 The account that you tried to reach does 550-5.2.1 not exist."),
        ("", "550 RESOLVER.ADR.RecipientNotFound"),
        ("", "550 5.4.1 Recipient address rejected: Access denied."),
        ("", "550 #5.1.0 Address rejected."),
        ("", "550 5.5.0 Requested action not taken: mailbox unavailable"),
        ("", "554 delivery error: This user doesn't have a example.org account"),
        ("5.0.0", "550 ada@example.org is no longer valid"),
        ("", "550 Sorry, this email is no longer in use."),
        ("", "550 <ada@example.org>: no longer a valid address"),
        ("5.1.3", "501 5.1.3 Bad address syntax. See https://example.org/help"),
        ("", "550 Empfänger unbekannt"),
        ("", "550 Пользователь не найден"),
    ],
)
def test_refusals_of_the_address(status, diagnostic):
    assert is_hard(status, diagnostic)


@pytest.mark.parametrize(
    ("status", "diagnostic"),
    [
        ("5.1.1", "552 5.1.1 Recipient overquota"),
        ("5.1.1", "550 5.1.1 OVER_QUOTA"),
        ("5.1.1", "550 5.1.1 MailboxFull"),
        ("5.1.1", "550 5.1.1 The user's mailbox is too full"),
        ("5.1.1", "550 5.1.1 Insufficient disk space"),
        ("5.1.1", "552 Message size exceeds the limit"),
        ("5.1.1", "550 Your IP is blocked"),
        ("5.1.1", "550 5.1.1 Account suspended"),
        ("5.4.4", "The name server gave a malformed reply"),
        ("4.1.1", "User unknown, and we gave up retrying"),
        ("5.1.8", "553 Domain does not exist"),
        ("5.0.0", "553 Domain of sender address a@example.com does not exist"),
        ("5.0.0", "550 Your email address is not registered"),
        ("5.0.0", "550 Invalid address in the From header"),
        ("5.2.1", "550 The account is receiving mail too quickly"),
        ("5.1.1", "550 5.1.1 Mailbox capacity reached"),
        ("5.1.1", "550 5.1.1 Rejected due to content"),
        ("5.7.1", "550 5.7.1 Host not found in DNS"),
        ("5.7.1", "550 5.7.1 Mailbox unavailable"),
        ("5.1.3", "553 5.1.3 https://www.spamhaus.org/query/ip/192.0.2.1"),
        ("5.1.3", "553 5.1.3 See https://lookup.example.net/?ip=192.0.2.1"),
        ("5.1.1", "550 5.1.1 192.0.2.1 found in bl.example.net"),
        ("5.0.0", "550 Your email address is no longer valid"),
        ("5.7.26", "550 Unauthenticated mail from an unknown user"),
    ],
)
def test_other_causes_are_soft_whatever_a_provider_calls_them(status, diagnostic):
    assert not is_hard(status, diagnostic)
    assert not is_hard(status, diagnostic, called_permanent=True)


def test_a_refusal_with_no_cause_is_hard_only_if_a_provider_calls_it_permanent():
    assert not is_hard("5.0.0", "550 Recipient rejected for an unknown reason")
    assert is_hard("5.0.0", "550 Rejected", called_permanent=True)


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
    assert status_of(bounce_mail("a@example.org", status, "Said so", action)) == expected


def test_relayed_means_delivered_in_a_notice_that_sendy_asked_for():
    notice = bounce_mail("a@example.org", "2.0.0", "250 OK", "relayed")
    assert status_of(notice.replace(b"Reporting-MTA", b"Original-Envelope-Id: 1\r\nReporting-MTA")) == "delivered"


@pytest.mark.parametrize(
    ("status", "diagnostic", "human", "expected"),
    [
        ("5.0.0", "", "No such user here.", "bounced"),
        ("5.0.0", "550", "No such user here.", "bounced"),
        ("5.1.1", "", "The mailbox is full.", "soft_bounced"),
        ("5.1.1", "", "Sorry.", "bounced"),
        ("5.0.0", "550 Rejected", "Perhaps the address does not exist.", "soft_bounced"),
        ("5.1.1", UNKNOWN, f"{UNKNOWN} (in reply to MAIL\r\n    FROM command)", "soft_bounced"),
    ],
)
def test_the_human_part_tells_what_the_diagnostic_leaves_out(status, diagnostic, human, expected):
    report = bounce_mail("a@example.org", status, diagnostic).replace(b"About your message.", human.encode())
    assert status_of(report) == expected


@pytest.mark.parametrize(
    ("good", "broken"),
    [
        (b'boundary="R"', b'boundary="other"'),
        (b'; boundary="R"', b""),
        (b"\r\n--R", b"\r\n --R"),
        (b"Content-Type: multipart", b"X-Was: multipart"),
        (b"message/delivery-status\r\n\r\n", b"message/delivery-status\r\n"),
        (b"Content-Type: message/delivery-status", b"Content-Type: text/plain"),
        (b"--R--", b""),
    ],
)
def test_a_report_with_broken_mime_is_read(good, broken):
    assert status_of(bounce_mail("a@example.org", "5.1.1", UNKNOWN).replace(good, broken)) == "bounced"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (FAILED + UNKNOWN, "bounced"),
        ("<a@example.org>:\nSorry, no mailbox here by that name. (#5.1.1)", "bounced"),
        (FAILED + "Unrouteable address\n\nPlease check your spam policy.", "bounced"),
        (f"The cause may be a full mailbox, or spam.\n\n{UNKNOWN}", "bounced"),
        ("The address may not exist.\n\n552 Mailbox full", "soft_bounced"),
        (f"<<< 554 5.7.1 Blocked\n\n{UNKNOWN}", "soft_bounced"),
        (f"SMTP error after MAIL FROM:<b@example.com>:\n{UNKNOWN}", "soft_bounced"),
        (FAILED, "soft_bounced"),
        ("This is a warning message only.\n\nHost not found", "delayed"),
        ("Thank you for writing to the postmaster.", None),
    ],
)
def test_free_text_from_a_daemon(text, expected):
    assert status_of(daemon_mail(text)) == expected


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("text/html", b"<html><p>Recipient <b>not</b> found</p></html>"),
        ("text/plain; charset=iso-2022-jp", "ユーザーが見つかりません".encode("iso-2022-jp")),
    ],
)
def test_free_text_is_decoded_first(content_type, body):
    headers = (f"Content-Type: {content_type}", "Content-Transfer-Encoding: base64")
    assert status_of(daemon_mail(base64.b64encode(body).decode(), *headers)) == "bounced"


@pytest.mark.parametrize(
    "head",
    [
        "From: ada@example.org\nSubject: Undeliverable: Hello",
        "From: no-reply@example.org\nSubject: Your ticket",
        "From: postmaster@example.org\nSubject: Automatic reply: Hello",
        "From: postmaster@example.org\nSubject: Re: Hello\nAuto-Submitted: auto-replied",
    ],
)
def test_free_text_from_anyone_else_is_no_bounce(head):
    assert status_of(f"{head}\n\n{FAILED}{UNKNOWN}\n".encode()) is None


@pytest.mark.parametrize(
    "quoting",
    [
        "--- Below this line is a copy of the message.\n\n{}",
        "----- Original message -----\n\n{}",
        "Received: by mx.test\n\n{}",
        "X-Sendy-Job: 0-0\n\n{}",
        "From: hi@example.com\nSubject: Hello\n\n{}",
        "Subject: Hello\n {}",
        'It had the subject "{}".',
        "> {}",
    ],
)
@pytest.mark.parametrize("senders_words", [UNKNOWN, "Mailbox full", "This is a warning message only"])
def test_what_a_sender_wrote_never_changes_the_verdict(quoting, senders_words):
    for own_words, expected in ((FAILED, "soft_bounced"), (f"{FAILED}Unknown user\n\n", "bounced")):
        assert status_of(daemon_mail(own_words + quoting.format(senders_words))) == expected


def test_a_returned_original_that_is_dressed_as_a_report_is_not_read():
    dressed = bounce_mail("a@example.org", "5.1.1", UNKNOWN).decode()
    assert status_of(daemon_mail(f"{FAILED}Return-Path: <b@example.com>\n{dressed}")) == "soft_bounced"


def test_a_report_that_returns_a_huge_message_is_read():
    report = read_report(complaint_mail(b"X-Sendy-Job: 0-0\r\n\r\n" + b"Hello\r\n" * 1_000_000))
    assert (report.delivery_status, report.mark) == ("complained", "0-0")


@given(st.integers(0, 400), st.integers(0, 40), st.binary(max_size=20))
def test_damage_never_turns_a_soft_bounce_hard(start, length, noise):
    report = bounce_mail("a@example.org", "5.2.2", "552 5.2.2 Mailbox full")
    assert status_of(report[:start] + noise + report[start + length :]) in ("soft_bounced", None)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("sample", OWN_SAMPLES, ids=lambda path: path.stem)
def test_a_whole_message_is_read_as_its_folder_says(sample, line_end):
    meaning = {"hard": "bounced", "soft": "soft_bounced", "complaint": "complained", "other": None}
    assert (status_of(sample.read_bytes().replace(b"\n", line_end)) or None) == meaning[sample.parent.name]


@pytest.mark.skipif(not SAMPLES.exists(), reason="needs Sisimai's public samples beside the checkout")
@pytest.mark.parametrize(("folder", "share_of_hard"), [(".", 0.9), ("free-text", 0.75)])
def test_real_bounces_block_when_they_should(folder, share_of_hard):
    totals, blocked = Counter(), Counter()
    for line in (SAMPLES / folder / "labels.tsv").read_text().splitlines()[1:]:
        name, label = line.split("\t")
        totals[label] += 1
        blocked[label] += status_of((SAMPLES / folder / name).read_bytes()) in ("bounced", "complained")
    print({label: f"{blocked[label]} of {total}" for label, total in totals.items()})
    assert blocked["hard"] >= share_of_hard * totals["hard"] and blocked["soft"] <= 0.03 * totals["soft"]
    assert (blocked["abuse"], blocked["auth-failure"], blocked["auto-reply"]) == (totals["abuse"], 0, 0)
