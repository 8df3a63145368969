"""API keys with limits, and keys that leak."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from tests.support.account import job_ids_in, ok, refused, tomorrow, unique_address
from tests.support.command import Command
from tests.support.provider import Step
from tests.support.topic_reader import account_events
from tests.support.waiting import eventually


def in_days(days):
    return (datetime.now(UTC) + timedelta(days=days)).isoformat()


def shown(account, key):
    return ok(account.api.get(f"/api-keys/{key.key_id}"))


def smtp_refusal(key):
    with pytest.raises(AssertionError) as login, key.smtp():
        pass
    return str(login.value).removeprefix("b'")


def report_leak(account, key):
    return ok(account.api.delete(f"/api-keys/{key.key_id}", params={"leaked": "true"}))


def test_a_leak_revokes_the_keys_that_came_from_it_and_cancels_their_mail_alone(stack, account):
    leaked = account.with_new_key()
    child = leaked.with_new_key()
    grandchild, sibling = child.with_new_key(scope="send"), account.with_new_key()
    line = [leaked, child, grandchild]
    doomed, spared = [key.send_job(scheduled_at=tomorrow()) for key in line], sibling.send_job(scheduled_at=tomorrow())
    ok(leaked.api.delete(f"/api-keys/{child.key_id}"))  # a link in the line may be gone by the time it is known

    revocation = report_leak(account, leaked)
    assert (revocation["revoked"], revocation["canceled"]) == ([key.key_id for key in line], 3)
    assert [account.job(job_id)["error"]["code"] for job_id in doomed] == ["canceled"] * 3
    assert account.job(spared)["status"] == "queued"
    account.wait_for_credits(99, reserved=1)
    for key in line:
        eventually(lambda key=key: refused(key.api.get(f"/jobs/{spared}"), 401, "unauthenticated"), seconds=5)
    assert report_leak(account, leaked) == revocation | {"canceled": 0}

    def leaks_told():
        events = account_events(stack, account.id)
        assert sorted(event.api_key_id for event in events if event.leaked) == [leaked.key_id, grandchild.key_id]
        return True

    eventually(leaks_told)


def test_a_plain_revocation_leaves_its_mail_and_its_keys_until_the_leak_is_reported(account):
    key = account.with_new_key()
    child, job_id = key.with_new_key(), key.send_job(scheduled_at=tomorrow())

    ok(account.api.delete(f"/api-keys/{key.key_id}"))
    assert (shown(account, child)["created_by"], account.job(job_id)["status"]) == (key.key_id, "queued")
    refused(key.api.post("/api-keys", json={"scope": "full"}), 401, "unauthenticated")
    told = Command.of(account)("keys", "revoke", key.key_id, "--leaked", "--yes", "--account", account.id).stdout
    assert "Keys revoked: 2. Jobs canceled: 1." in told


def test_an_attempt_in_flight_at_a_leak_gets_no_second_try(account, provider):
    key, release = account.with_new_key(), threading.Event()
    to = provider.script(unique_address(), Step(hold=release, data=None))
    job_id = key.send_job(to=to)
    provider.wait_for(to)

    report_leak(account, key)
    release.set()
    account.wait(job_id, "failed", error="canceled", attempts=1)
    account.wait_for_credits(100)


@pytest.mark.slow
def test_mail_that_a_leaked_key_submits_while_it_is_still_cached_never_leaves(stack):
    account = stack.new_account(credits=2000)
    key = account.with_new_key(scope="send")

    def send_until_refused():
        for _ in range(2000):
            if (response := key.post(key.email())).status_code != 202:
                return refused(response, 401, "unauthenticated")
        return None

    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send_until_refused)
        eventually(account.jobs)
        report_leak(account, key)
        reported_at = datetime.now(UTC).isoformat()
        assert sending.result()
    eventually(lambda: account.credits()["reserved"] == 0)
    assert account.jobs(created_after=reported_at, status="accepted") == []


def test_a_job_shows_the_key_that_sent_it_by_either_door(account):
    key = account.with_new_key(scope="send")
    account.send_job()
    sent = {key.send_job(), *job_ids_in(key.submit(key.message(), [unique_address()]))}
    assert {(job["id"], job["api_key_id"]) for job in account.jobs(api_key_id=key.key_id)} == {
        (job_id, key.key_id) for job_id in sent
    }


def test_support_looks_a_message_up_with_a_key_that_changes_nothing(account):
    to, support = unique_address(), account.with_new_key(scope="read")
    job_id = account.send_job(to=to)
    [domain] = ok(support.api.get("/domains"))["data"]

    assert [job["id"] for job in support.jobs(recipient=to)] == [job_id]
    assert support.timeline(job_id)[0]["type"] == "job.queued"
    assert "`read`" in refused(support.api.delete(f"/domains/{domain['id']}"), 403, "permission_denied")
    assert "`read`" in smtp_refusal(support)
    assert len(account.jobs()) == 1


def test_a_key_sends_from_its_own_domains_only(stack, account):
    other = f"billing.{account.domain}"
    ok(stack.admin.post(f"/accounts/{account.id}/domains", json={"name": other}))
    key = account.with_new_key(scope="send", domains=[other.upper()])
    allowed, scheduled = key.email(**{"from": f"hi@{other}"}), account.send(scheduled_at=tomorrow())

    assert account.domain in refused(key.post(key.email()), 403, "permission_denied")
    refused(key.post([allowed, key.email()], path="/emails/batch"), 403, "permission_denied")
    refused(key.api.patch(f"/emails/{scheduled['id']}", json={"scheduled_at": in_days(0)}), 403, "permission_denied")
    assert key.submit(key.message(), [unique_address()], sender=f"hi@{other}")[0] == 550
    [job] = ok(key.post(allowed), 202)["jobs"]
    account.wait(job["id"])
    account.wait_for_credits(98, reserved=1)


@pytest.mark.slow
def test_a_key_with_domains_changes_only_those_and_only_its_own_line_of_keys(account):
    own = f"team.{account.domain}"
    key = account.with_new_key(domains=[own])
    grandchild = key.with_new_key(domains=[own]).with_new_key(domains=[own])
    [others] = ok(account.api.get("/domains"))["data"]

    refused(key.api.delete(f"/domains/{others['id']}"), 403, "permission_denied")
    refused(key.api.post("/domains", json={"name": f"sub.{own}"}), 403, "permission_denied")
    sibling = account.with_new_key(domains=[own]).key_id
    for path in (f"/api-keys/{sibling}", f"/api-keys/{sibling}?leaked=true"):
        refused(key.api.delete(path), 403, "permission_denied")
    refused(grandchild.api.delete(f"/api-keys/{key.key_id}"), 403, "permission_denied")

    added = ok(key.api.post("/domains", json={"name": own.upper()}))
    ok(key.api.delete(f"/domains/{added['id']}"))
    for revoked in (grandchild, key):
        ok(key.api.delete(f"/api-keys/{revoked.key_id}"))


def test_a_key_stops_at_its_expiry_in_every_service(account):
    key = account.with_new_key(expires_at=(datetime.now(UTC) + timedelta(seconds=3)).isoformat())
    paths = ("/jobs", "/credits", "/suppressions", "/webhooks")
    assert [key.api.get(path).status_code for path in paths] == [200] * 4

    assert "expired" in eventually(lambda: refused(key.api.get("/jobs"), 401, "unauthenticated"), seconds=4)
    assert [key.api.get(path).status_code for path in paths] == [401] * 4
    assert smtp_refusal(key).startswith("5.7.8")


def test_a_key_cannot_make_one_that_is_less_limited(account):
    limits = {"expires_at": in_days(2), "domains": ["a.example", "b.example"]}
    key = account.with_new_key(**limits)

    for wider in ({"expires_at": None}, {"expires_at": in_days(3)}, {"domains": []}, {"domains": ["c.example"]}):
        response = key.api.post("/api-keys", json={"scope": "read"} | limits | wider)
        assert f"`{next(iter(wider))}`" in refused(response, 403, "permission_denied")
    assert shown(account, key.with_new_key(**limits))["domains"] == limits["domains"]
    assert shown(account, key.with_new_key(expires_at=in_days(1), domains="b.example"))["domains"] == ["b.example"]


@pytest.mark.parametrize(
    "limit", [{"expires_at": "2020-01-01T00:00:00Z"}, {"domains": ["not a name"]}, {"domains": [""]}, {"scope": "all"}]
)
def test_a_bad_limit_is_named(account, limit):
    message = refused(account.api.post("/api-keys", json={"scope": "send"} | limit), 400, "invalid_request")
    assert next(iter(limit)) in message


@pytest.mark.parametrize("misspelt", [{"domain": "a.example"}, {"expires": "2099-01-01T00:00:00Z"}])
def test_a_limit_under_a_wrong_name_makes_no_key_without_it(account, misspelt):
    refused(account.api.post("/api-keys", json={"scope": "send"} | misspelt), 400, "invalid_request")
    assert len(ok(account.api.get("/api-keys"))["data"]) == 1


def test_a_key_shows_its_hint_its_maker_and_its_last_use(account):
    [first] = ok(account.api.get("/api-keys"))["data"]
    key = account.with_new_key()
    new = shown(account, key)
    assert (first["created_by"], new["created_by"], new["hint"]) == ("operator", first["id"], key.key[-4:])
    assert "last_used_at" not in new

    before = datetime.now(UTC)
    key.credits()
    used_at = eventually(lambda: shown(account, key).get("last_used_at"))
    assert before <= datetime.fromisoformat(used_at) <= datetime.now(UTC)


def test_a_send_does_not_wait_for_its_keys_last_use_to_be_written(stack, account):
    key = account.with_new_key()
    with psycopg.connect(stack.database_url("intake")) as rival:
        rival.execute("SELECT FROM api_keys WHERE id = %s FOR UPDATE", [key.key_id])
        key.wait(key.send_job())
        assert "last_used_at" not in shown(account, key)


def test_the_command_makes_and_shows_a_limited_key(account):
    sendy = Command.of(account)
    made = sendy.json(
        "keys", "create", "Audit", "--scope=read", "--expires-at=2099-01-31", "--domain=a.example,b.example"
    )
    key = sendy.json("keys", "show", made["id"])
    assert (key["expires_at"], key["domains"]) == ("2099-01-31T00:00:00Z", ["a.example", "b.example"])
    assert made["secret"][-4:] in sendy("keys", "list").stdout
    sendy("keys", "create", "Unset", "--scope=send", "--domain=", exits=2)
