"""Erasing an address in one account, or in all."""

import uuid

import pytest

from tests.support.account import ok, refused, tomorrow, unique_address
from tests.support.command import Command
from tests.support.topic_reader import account_events
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver


@pytest.fixture
def address():
    return unique_address()


def write_to(account, address):
    """A job that has gone and one that waits."""
    sent = account.wait(account.send_job(to=address))["id"]
    return [sent, account.send_job(to=address, scheduled_at=tomorrow())]


def traces(account, job_ids):
    return [(job["recipient"], job["status"]) for job in map(account.job, job_ids)]


ERASED = [("", "accepted"), ("", "failed")]
WAYS = {
    "operator": lambda account, address: ok(
        account.stack.admin.post("/erasures", json={"address": address, "account_id": account.id})
    ),
    "account": lambda account, address: ok(account.api.post("/erasures", json={"address": address.upper()})),
    "operator's command": lambda account, address: Command.of(account).json(
        "erase", address, "--account", account.id, "--yes"
    ),
    "account's command": lambda account, address: Command.of(account).json("erase", address, "--own", "--yes"),
}


@pytest.mark.parametrize("way", WAYS)
def test_an_erasure_in_one_account_leaves_anothers_history_and_queue(stack, account, address, way):
    other = stack.new_account()
    own, others = write_to(account, address), write_to(other, address)

    assert WAYS[way](account, address)["jobs"] == 2
    assert traces(account, own) == ERASED
    assert traces(other, others) == [(address, "accepted"), (address, "queued")]
    assert address not in str([account.timeline(job_id) for job_id in own])
    assert WAYS[way](account, address)["jobs"] == 0
    account.wait_for_credits(99)


def test_the_operator_erases_in_all_accounts_and_each_is_told_its_own_jobs(stack, account, address):
    jobs = {each: write_to(each, address) for each in (account, stack.new_account())}
    assert ok(stack.admin.post("/erasures", json={"address": address, "all_accounts": True}))["jobs"] == 4

    for each, job_ids in jobs.items():
        assert traces(each, job_ids) == ERASED
        [event] = eventually(lambda each=each: [e for e in account_events(stack, each.id) if e.job_ids])
        assert (event.type, sorted(event.job_ids), address in str(event)) == ("address.erased", job_ids, False)


def test_an_erasure_that_names_its_account_wrongly_erases_nothing(stack, account, address):
    job_ids = write_to(account, address)
    assert "--all-accounts" in Command.of(account)("erase", address, "--yes", exits=2).stderr
    refused(account.api.post("/erasures", json={"address": address, "all_accounts": True}), 403, "permission_denied")
    limited = account.with_new_key(domains=[account.domain])
    refused(limited.api.post("/erasures", json={"address": address}), 403, "permission_denied")
    both = {"account_id": account.id, "all_accounts": True}
    for wrong in ({}, {"all_accounts": False}, both, {"account_id": ""}, {"account_id": "7"}, {"account": account.id}):
        refused(stack.admin.post("/erasures", json={"address": address} | wrong), 400, "invalid_request")
    refused(stack.admin.post("/erasures", json={"address": address, "account_id": str(uuid.uuid4())}), 404, "not_found")
    stranger = stack.new_account(credits=0, trusted=False)
    refused(stranger.api.post("/erasures", json={"address": address, "account_id": account.id}), 404, "not_found")
    assert traces(account, job_ids) == [(address, "accepted"), (address, "queued")]


def test_an_email_that_names_the_address_far_down_an_encoded_body_is_erased_and_a_namesakes_is_not(account, address):
    naming = account.wait(account.send_job(text="Новое сообщение " * 3000 + address))
    namesakes = account.wait(account.send_job(to=f"o'{address}", subject=f"For o'{address}"))
    assert ok(account.api.post("/erasures", json={"address": address}))["other_emails"] == 1
    assert [account.job(job["id"])["subject"] for job in (naming, namesakes)] == ["", f"For o'{address}"]


def test_a_webhook_delivery_that_is_replayed_after_an_erasure_has_no_address(account, address):
    with Receiver() as receiver:
        hook = ok(account.api.post("/webhooks", json={"url": receiver.url, "events": ["job.queued", "address.erased"]}))
        path = f"/webhooks/{hook['id']}"
        job_id = account.send_job(to=address, scheduled_at=tomorrow())
        [delivery] = eventually(lambda: ok(account.api.get(f"{path}/deliveries?status=succeeded"))["data"])
        ok(account.api.post("/erasures", json={"address": address}))
        eventually(lambda: len(receiver.posts) == 2)
        ok(account.api.post(f"{path}/deliveries/{delivery['id']}/replay"))
        eventually(lambda: len(receiver.posts) == 3)
        ok(account.api.delete(path))
    before, news, after = (post.data for post in receiver.posts)
    assert (before["recipient"], news["job_ids"], after["job_id"], after["recipient"]) == (
        address,
        [job_id],
        job_id,
        "",
    )
