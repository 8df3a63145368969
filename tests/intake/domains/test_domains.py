"""Sender domains, against a DNS server on loopback."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from tests.support.account import ok, refused, unique_address
from tests.support.command import Command
from tests.support.domains import records_by_purpose
from tests.support.provider import Step
from tests.support.signatures import verifies
from tests.support.waiting import eventually


def add(account, name=None):
    return ok(account.api.post("/domains", json={"name": name or account.domain}))


def act(account, domain, action="verify"):
    return account.api.post(f"/domains/{domain['id']}/{action}")


def status_of(account, domain):
    return ok(account.api.get(f"/domains/{domain['id']}"))["status"]


@pytest.fixture
def owner(stack):
    return stack.new_account(trusted=False)


@pytest.fixture
def domain(owner, dns_server):
    return owner.prove_domain(dns_server)


def test_a_domain_sends_only_once_both_its_records_are_found(owner, dns_server, provider):
    domain = add(owner, owner.domain.upper() + ".")
    assert (domain["name"], domain["status"]) == (owner.domain, "pending")
    assert {r["purpose"]: r["required"] for r in domain["records"]} == {
        "ownership": True,
        "dkim": True,
        "spf": False,
        "dmarc": False,
    }

    dns_server.publish({"records": domain["records"][:1]})
    half = ok(act(owner, domain))
    assert (half["status"], [record["found"] for record in half["records"]]) == ("pending", [True, False, False, False])
    refused(owner.post(owner.email()), 403, "sender_identity_unavailable")
    dns_server.publish(domain)
    assert ok(act(owner, domain))["status"] == "verified"
    to = unique_address()
    owner.send(to=to)
    assert verifies(provider.wait_for(to).content, domain["records"])
    refused(owner.post(owner.email(**{"from": f"a@sub.{owner.domain}"})), 403, "sender_identity_unavailable")
    refused(owner.api.post("/domains", json={"name": owner.domain}), 409, "already_exists")


def test_lost_records_lose_verification_in_the_background_and_fail_waiting_jobs(owner, domain, dns_server):
    job_id = owner.hold_a_job()
    dns_server.withdraw(domain)

    eventually(lambda: status_of(owner, domain) == "unverified")
    owner.update(paused=False)
    owner.wait(job_id, "failed", error="sender_identity_unavailable", attempts=0)
    owner.wait_for_credits(100)
    dns_server.publish(domain)
    eventually(lambda: status_of(owner, domain) == "verified")


@pytest.mark.parametrize("fault", ["servfail", pytest.param("silent", marks=pytest.mark.slow)])
def test_a_dns_outage_never_loses_verification(owner, domain, dns_server, fault):
    dns_server.faults[owner.domain] = fault
    try:
        assert "DNS" in refused(act(owner, domain), 503, "unavailable")
        eventually(lambda: f'"domain": "{owner.domain}", "cause"' in owner.stack.log("intake"))
        assert status_of(owner, domain) == "verified"
    finally:
        del dns_server.faults[owner.domain]


def test_a_trusted_domain_is_never_rechecked(account, domain, dns_server):
    asked = len(dns_server.queries)
    eventually(lambda: dns_server.queries[asked:].count(f"_sendy.{domain['name']}") >= 2)
    assert not any(account.domain in name for name in dns_server.queries)


def test_a_domain_deleted_and_added_again_needs_new_records(owner, domain):
    job_id = owner.hold_a_job()
    ok(owner.api.delete(f"/domains/{domain['id']}"))
    again = add(owner)

    assert all(new["value"] != old["value"] for new, old in zip(again["records"][:2], domain["records"], strict=False))
    assert ok(act(owner, again))["status"] == "pending"
    owner.update(paused=False)
    owner.wait(job_id, "failed", error="sender_identity_unavailable")


def test_a_claim_with_its_own_records_takes_the_domain_and_voids_the_old_token(stack, owner, domain, dns_server):
    past = owner.wait(owner.send_job())
    queued, rival = owner.hold_a_job(), stack.new_account(trusted=False)
    wanted = add(rival, owner.domain)

    assert ok(act(rival, wanted, "claim"))["status"] == "pending"
    dns_server.publish(wanted)
    refused(act(rival, wanted), 409, "domain_taken")
    assert ok(act(rival, wanted, "claim"))["status"] == "verified"
    assert (status_of(owner, domain), owner.job(queued)["error"]["code"]) == ("transferred", "domain_transferred")
    refused(act(owner, domain, "claim"), 400, "invalid_request")
    assert (owner.job(past["id"]), rival.jobs(), rival.used()) == (past, [], 0)
    rival.wait(rival.send_job(**{"from": owner.sender}))


def test_a_domain_that_an_operator_placed_refuses_claims(stack, account, owner, dns_server):
    wanted = add(owner, account.domain)
    dns_server.publish(wanted)

    refused(act(owner, wanted, "claim"), 409, "domain_locked")
    refused(stack.admin.post(f"/accounts/{owner.id}/domains", json={"name": account.domain}), 409, "domain_taken")


def test_attempts_in_flight_at_a_transfer_finish_but_get_no_second_try(stack, account, owner, provider):
    release = threading.Event()
    good = provider.script(unique_address(), Step(hold=release))
    unlucky = provider.script(unique_address(), Step(hold=release, data=None))
    jobs = account.send(to=[good, unlucky])["jobs"]
    provider.wait_for(good), provider.wait_for(unlucky)

    ok(stack.admin.post(f"/domains/{account.domain}/transfer", json={"account_id": owner.id}))
    release.set()
    account.wait(jobs[0]["id"])
    account.wait(jobs[1]["id"], "failed", error="sender_identity_unavailable", attempts=1)
    account.wait_for_credits(99)


@pytest.mark.slow
def test_no_attempt_starts_after_a_transfer_that_races_sends(stack, owner):
    account = stack.new_account(credits=2000)

    def send_until_refused(_):
        for _ in range(50):
            response = account.post(account.email(to=[unique_address() for _ in range(5)]))
            if response.status_code != 202:
                return refused(response, 403, "sender_identity_unavailable")
        return None

    with ThreadPoolExecutor(8) as pool:
        senders = pool.map(send_until_refused, range(8))
        eventually(lambda: account.jobs(status="accepted"))
        ok(stack.admin.post(f"/domains/{account.domain}/transfer", json={"account_id": owner.id}))
        transferred_at = datetime.now(UTC)
        assert all(senders)
    eventually(lambda: account.credits()["reserved"] == 0)
    late = """SELECT FROM job_events e JOIN jobs j ON j.id = job_id
        WHERE account_id = $1 AND type = 'job.processing' AND time > $2"""
    assert not stack.sql("intake", late, account.id, transferred_at)
    assert {job["error"]["code"] for job in account.jobs(status="failed")} <= {"domain_transferred"}
    assert account.credits()["available"] + account.used() == 2000


@pytest.mark.slow
def test_a_long_queue_is_failed_in_batches_even_if_the_domain_comes_straight_back(stack, owner):
    account = stack.new_account(credits=2500)
    later = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    batch = [account.email(to=[f"r{n}@example.org" for n in range(100)], scheduled_at=later)] * 25
    ok(account.post(batch, path="/emails/batch"), 202)

    for holder in (owner, account):
        ok(stack.admin.post(f"/domains/{account.domain}/transfer", json={"account_id": holder.id}))
    account.wait_for_credits(2500)
    account.wait(account.send_job())


def test_dkim_keys_are_encrypted_at_rest(stack, account):
    [(stored,)] = stack.sql("intake", "SELECT sealed_private_key FROM domains WHERE account_id = $1", account.id)
    assert stored.startswith(b"gAAAA")  # a Fernet token


def test_a_flawed_key_record_verifies_no_domain_and_the_api_and_the_command_say_why(owner, dns_server):
    domain = add(owner)
    dkim = records_by_purpose(domain)["dkim"]
    assert (dkim["problem"], "split" in dkim["note"]) == ("", True)
    dns_server.publish(domain)
    dns_server.records[dkim["name"]].append(dkim["value"][:255])

    assert "2 TXT records" in Command.of(owner)("domains", "verify", owner.domain, exits=1).stdout
    [listed] = ok(owner.api.get("/domains"))["data"]
    dkim = records_by_purpose(listed)["dkim"]
    assert (listed["status"], dkim["found"], "2 TXT records" in dkim["problem"]) == ("pending", False, True)
    dns_server.records[dkim["name"]].pop()
    assert records_by_purpose(ok(act(owner, domain)))["dkim"] | {"found": False} == dkim | {"problem": ""}


def test_a_verified_domain_keeps_that_through_a_flaw_but_not_without_its_key(owner, domain, dns_server):
    dkim = records_by_purpose(domain)["dkim"]
    dns_server.records[dkim["name"]] = [dkim["value"][1:]]
    flawed = ok(act(owner, domain))
    assert (flawed["status"], records_by_purpose(flawed)["dkim"]["found"]) == ("verified", False)
    assert "'=DKIM1'" in records_by_purpose(flawed)["dkim"]["problem"]

    dns_server.records[dkim["name"]] = [dkim["value"][:255]]
    assert ok(act(owner, domain))["status"] == "unverified"


def test_closing_an_account_locks_its_domains_in_the_order_that_sends_do(stack, account):
    ok(stack.admin.post(f"/accounts/{account.id}/domains", json={"name": f"second.{account.domain}"}))
    [(first,), (second,)] = stack.sql("intake", "SELECT id FROM domains WHERE account_id = $1 ORDER BY id", account.id)
    stack.sql("intake", "UPDATE domains SET checked_at = now() WHERE id = $1", first)  # now it is stored last
    waiting = "SELECT 1 FROM pg_stat_activity WHERE $1 = ANY(pg_blocking_pids(pid))"

    with ThreadPoolExecutor() as pool, psycopg.connect(stack.database_url("intake")) as send:
        send.execute("SELECT FROM domains WHERE id = %s FOR SHARE", [first])
        closing = pool.submit(stack.admin.delete, f"/accounts/{account.id}")
        eventually(lambda: stack.sql("intake", waiting, send.info.backend_pid))
        send.execute("SELECT FROM domains WHERE id = %s FOR SHARE NOWAIT", [second])
    ok(closing.result())


@pytest.mark.slow
def test_the_dispatcher_starts_when_the_newest_domains_were_all_transferred_away(stack):
    heir, former = stack.new_account(), stack.new_account(trusted=False)
    names = [f"{number}.{former.domain}" for number in range(5)]
    for name in names:
        ok(heir.api.post("/domains", json={"name": name}))
    for name in names:
        ok(stack.admin.post(f"/accounts/{former.id}/domains", json={"name": name}))
        ok(stack.admin.post(f"/domains/{name}/transfer", json={"account_id": heir.id}))

    with stack.another("dispatcher", bounce_listen=""):
        heir.wait(heir.send_job())
