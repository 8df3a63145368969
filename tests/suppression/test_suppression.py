"""Bounces, complaints and blocks."""

import smtplib
import threading

import pytest

from tests.support.account import ok, refused, unique_address
from tests.support.provider import Step
from tests.support.reports import bounce_mail, complaint_mail
from tests.support.waiting import eventually

BOUNCE_DOMAIN = "bounces.example.com"


def mail_in(stack, recipient, content):
    with smtplib.SMTP("127.0.0.1", stack.port("bounce"), "mx.test", timeout=30) as client:
        client.sendmail("", [recipient], content)


def sent(account, provider, **fields):
    to = fields.pop("to", unique_address())
    return account.wait(account.send_job(to=to, **fields)), provider.wait_for(to)


@pytest.mark.parametrize(
    ("mailbox", "status", "reason"), [("bounce", "bounced", "hard_bounce"), ("complaint", "complained", "complaint")]
)
def test_a_bounce_or_complaint_is_charged_and_blocks_the_next_send(stack, account, mailbox, status, reason):
    to = f"{mailbox}+label@simulator.test"
    first = account.wait(account.send_job(to=to), delivery_status=status)

    entry = ok(account.api.get(f"/suppressions/{to.upper()}"))
    assert (entry["address"], entry["reason"], entry["job_id"]) == (to, reason, first["id"])
    account.wait(account.send_job(to=to), "failed", error="recipient_suppressed")
    account.wait_for_credits(99)
    other = stack.new_account()
    other.wait(other.send_job(to=to))


def test_the_other_simulated_recipients_block_nothing_and_never_leave(account, provider):
    account.wait(account.send_job(to="soft-bounce@simulator.test"), delivery_status="soft_bounced")
    account.wait(account.send_job(to="delivered@simulator.test"), delivery_status="delivered")
    account.wait(account.send_job(to="typo@simulator.test"), "failed", error="provider_rejected")
    account.wait(account.send_job(to="tempfail@simulator.test"), "failed", error="attempts_exhausted")

    assert account.suppressed() == {}
    assert not any(to.endswith("simulator.test") for to in provider.stored)


def test_a_refused_address_is_blocked_alone_and_in_any_letter_case(account, provider):
    bob = provider.script(unique_address("Bob"), Step(rcpt="550 5.1.1 No such user"))
    bounced, other = account.send(to=[bob, unique_address()])["jobs"]

    account.wait(bounced["id"], "failed", error="provider_rejected", delivery_status="bounced")
    assert account.suppressed() == {bob.lower(): "hard_bounce"}
    account.wait(other["id"])
    account.wait(account.send_job(to=bob.lower()), "failed", error="recipient_suppressed")
    account.wait_for_credits(99)


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("550 5.7.1 Rejected by policy", "accepted"),  # unclear, so it is tried again
        ("554 5.6.0 Bad content", "failed"),
        ("552 5.2.2 Mailbox full", "failed"),
    ],
)
def test_other_refusals_block_nothing(account, provider, reply, status):
    account.wait(account.send_job(to=provider.script(unique_address(), Step(rcpt=reply))), status)
    assert account.suppressed() == {}


def test_a_blocked_address_in_bcc_fails_alone_in_either_form_of_its_domain(account):
    ok(account.api.post("/suppressions", json={"address": "a@münchen.example"}))
    first, hidden = account.send(bcc="A@xn--mnchen-3ya.example")["jobs"]

    account.wait(first["id"])
    account.wait(hidden["id"], "failed", error="recipient_suppressed")
    ok(account.api.delete("/suppressions/a@MÜNCHEN.example"))
    account.wait(account.send_job(to="a@münchen.example"))
    refused(account.api.delete("/suppressions/a@münchen.example"), 404, "not_found")


@pytest.mark.parametrize("for_all", [False, True])
def test_an_operators_block_is_unseen_and_cannot_be_removed_by_the_account(stack, account, for_all):
    to, other = unique_address(), stack.new_account()
    scope = {"all_accounts": True} if for_all else {"account_id": account.id}
    refused(stack.admin.post("/blocks", json={"address": to}), 400, "invalid_request")
    block = ok(stack.admin.post("/blocks", json={"address": to, **scope}))

    refused(account.api.delete(f"/suppressions/{to}"), 404, "not_found")
    job = account.wait(account.send_job(to=to), "failed", error="recipient_suppressed")
    assert "Contact support" in job["error"]["message"] and account.suppressed() == {}
    other.wait(other.send_job(to=to), "failed" if for_all else "accepted")
    assert ok(stack.admin.get("/blocks", params={"address": to}))["data"] == [block]
    ok(stack.admin.delete(f"/blocks/{block['id']}"))
    account.wait(account.send_job(to=to))


def test_delivery_status_only_moves_rightwards_and_a_repeat_does_not_undo_a_removal(stack, account, provider):
    job, _ = sent(account, provider)

    def tell(status):
        return ok(stack.admin.post(f"/jobs/{job['id']}/events", json={"delivery_status": status, "detail": "Said so"}))

    shown = [tell(status)["delivery_status"] for status in ("delivered", "delayed", "bounced", "delivered")]
    assert shown == ["delivered", "delivered", "bounced", "bounced"]
    ok(account.api.delete(f"/suppressions/{job['recipient']}"))
    tell("bounced")
    assert account.suppressed() == {}
    tell("complained")
    assert account.suppressed() == {job["recipient"]: "complaint"}
    assert [entry["type"] for entry in account.timeline(job["id"])[3:]] == [
        "job.delivered",
        "job.bounced",
        "job.complained",
    ]
    account.wait_for_credits(99)


def test_the_return_address_identifies_the_job_whatever_recipient_the_bounce_names(stack, account, provider):
    job, received = sent(account, provider)

    mail_in(stack, received.sender.upper(), bounce_mail("forwarded@elsewhere.example", "5.1.1", "550 No such user"))
    assert account.job(job["id"])["delivery_status"] == "bounced"
    assert account.suppressed() == {job["recipient"]: "hard_bounce"}
    assert "No such user" in account.timeline(job["id"])[-1]["detail"]


def test_a_bounce_that_beats_the_confirmation_accepts_the_job_and_it_is_not_sent_again(stack, account, provider):
    release = threading.Event()
    to = provider.script(unique_address(), Step(hold=release, data=None))
    job_id = account.send_job(to=to)

    mail_in(stack, provider.wait_for(to).sender, bounce_mail(to, "5.1.1", "550 No such user"))
    release.set()
    eventually(lambda: stack.log("dispatcher").count(job_id) >= 2)  # the feedback, then the attempt
    account.wait_for_credits(99)
    account.wait(job_id, delivery_status="bounced", attempts=1)
    assert account.suppressed() == {to: "hard_bounce"}


def test_a_complaint_is_matched_by_the_signed_header_in_the_returned_original(stack, account, provider):
    job, received = sent(account, provider)
    redacted = received.content.replace(job["recipient"].encode(), b"redacted@example.org")

    mail_in(stack, f"abuse@{BOUNCE_DOMAIN}", complaint_mail(redacted, "not-spam"))
    assert account.suppressed() == {}
    mail_in(stack, f"abuse@{BOUNCE_DOMAIN}", complaint_mail(redacted))
    assert account.suppressed() == {job["recipient"]: "complaint"}


def test_forged_feedback_and_auto_replies_change_nothing_and_are_logged(stack, account, provider):
    job, received = sent(account, provider)
    signature = received.sender.partition("@")[0][-24:]
    hard = bounce_mail(job["recipient"], "5.1.1", "550 No such user")
    ignored_before = stack.log("dispatcher").count("feedback ignored")

    mail_in(stack, received.sender.replace(signature, "0" * 24), hard)
    mail_in(stack, f"abuse@{BOUNCE_DOMAIN}", complaint_mail(received.content.replace(signature.encode(), b"0" * 24)))
    mail_in(stack, received.sender, b"Auto-Submitted: auto-replied\r\nSubject: Away\r\n\r\n550 5.1.1 user unknown\r\n")
    mail_in(stack, received.sender, b"Content-Type: message/rfc822\r\n\r\n" + hard)
    mail_in(stack, received.sender, b"\xff\x00\xfe")
    assert (account.job(job["id"]), account.suppressed()) == (job, {})
    assert stack.log("dispatcher").count("feedback ignored") == ignored_before + 5


def test_the_bounce_port_relays_nothing(stack):
    with pytest.raises(smtplib.SMTPRecipientsRefused, match=r"5\.7\.1"):
        mail_in(stack, "victim@example.org", b"Subject: Hi\r\n\r\n")


@pytest.mark.slow
def test_feedback_that_cannot_be_stored_is_refused_for_now(stack, account, provider):
    job, received = sent(account, provider)
    hard = bounce_mail(job["recipient"], "5.1.1", "550 No such user")

    with stack.frozen("suppression"), pytest.raises(smtplib.SMTPDataError, match="451"):
        mail_in(stack, received.sender, hard)
    assert account.job(job["id"])["delivery_status"] == "unknown"
    mail_in(stack, received.sender, hard)
    assert account.job(job["id"])["delivery_status"] == "bounced"
