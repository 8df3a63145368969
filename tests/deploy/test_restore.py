"""A day's work after last night's backup, and then a restore by the commands in docs/operations.md."""

import json
import re
import shutil
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from tests.deploy.production import Site
from tests.deploy.recovery import count_rows, wait_until_idle, wait_until_published
from tests.support.account import ok, refused, tomorrow, unique_address
from tests.support.checkout import follow, run
from tests.support.command import Command
from tests.support.console import Console
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

TOP_UP = {"amount": 100, "reference": "invoice 2"}
TAG = {"name": "order", "value": "1042"}


@pytest.fixture(scope="module")
def site(servers, provider):
    servers.forget_events()
    site = Site(servers, provider, replicas=1)
    site.env |= {"SENDY_RECONCILE_SECONDS": "1", "SENDY_PUBLIC_URL": f"https://{site.home.address('api')}"}
    site.sendy("migrate")
    return site


@pytest.fixture(scope="module")
def day(site, provider, tmp_path_factory):
    day = SimpleNamespace(folder=tmp_path_factory.mktemp("backups") / "last-night")
    with site.running():
        before_the_backup(site, day)
        follow("operations.md", "Back up", env=site.env | {"folder": str(day.folder)})
        after_the_backup(site, provider, day)
        wait_until_published(site, ("suppression", "changes"))
        assert Command(site.env).json("repair") == {}
    return day


def before_the_backup(site, day):
    day.account = account = site.new_account(credits=40)
    day.leaked, day.closed, day.paused = account.with_new_key(), site.new_account(), site.new_account()
    ok(account.api.post("/streams", json={"name": "digest", "kind": "bulk"}))
    ok(account.api.post("/streams", json={"name": "slow"}))
    ok(account.api.patch("/streams/slow", json={"paused": True}))
    day.waiting = account.send(to=[unique_address() for _ in range(20)], stream="slow")["jobs"]
    day.canceled = account.send(to=[unique_address() for _ in range(5)], stream="slow")
    day.moved = account.send(scheduled_at=tomorrow())
    day.erased = account.wait(account.send_job())
    day.lifted = ok(account.api.post("/suppressions", json={"address": unique_address()}))["address"]
    day.admin_key = ok(site.admin.post("/keys", json={"name": "deploys"}))
    day.operator = ok(site.admin.post("/operators", json={"email": unique_address()}))
    ok(account.api.post("/streams", json={"name": "resets", "viewable": True, "track_clicks": True}))
    ok(account.api.post("/streams", json={"name": "old", "viewable": True}))
    day.hidden = [account.wait(account.send_job(stream=name))["email_id"] for name in ("resets", "old")]
    day.sharer, day.without_domain = site.new_account(), site.new_account()
    ok(site.admin.post(f"/domains/{account.domain}/shares", json={"account_id": day.sharer.id}))
    account.update(retention_days=30)
    ok(day.closed.api.post("/webhooks", json={"url": "http://127.0.0.1:9/", "events": ["job.bounced"]}))
    with Console(f"https://{site.home.address('console')}") as console:
        assert console.sign_in(account.key).url.path == "/jobs"
    day.members = [ok(account.api.post("/members", json={"email": unique_address(), "role": "admin"})) for _ in "ab"]


def after_the_backup(site, provider, day):
    account, api = day.account, day.account.api
    ok(api.post(f"/emails/{day.canceled['id']}/cancel", json={}))
    ok(api.patch("/streams/slow", json={"paused": False}))
    day.moved_to = (datetime.now(UTC) + timedelta(days=5)).strftime("%Y-%m-%dT%H:%M:%SZ")
    ok(api.patch(f"/emails/{day.moved['id']}", json={"scheduled_at": day.moved_to}))
    ok(site.admin.post(f"/accounts/{account.id}/credits", json=TOP_UP))
    day.later = {f"later/{n}": account.email(tags=[TAG]) for n in range(29)}
    day.later["later/several"] = account.email(to=[unique_address() for _ in range(3)], cc=unique_address())
    day.replies = {key: ok(account.post(body, key), 202) for key, body in day.later.items()}
    day.unsent = account.send_job(scheduled_at=tomorrow())

    def link_of(address):
        account.send(to=address, stream="digest")
        return re.fullmatch("<(.*)>", provider.wait_for(address).message["List-Unsubscribe"])[1]

    day.left, day.came_back, day.bounced, day.by_hand, day.blocked = (unique_address() for _ in range(5))
    day.link, undone = link_of(day.left), link_of(day.came_back)
    for link, form in ((day.link, {}), (undone, {}), (undone, {"action": "undo"})):
        assert api.post(link, data=form).status_code == 200
    bounce = account.wait(account.send_job(to=day.bounced))
    ok(site.admin.post(f"/jobs/{bounce['id']}/events", json={"delivery_status": "bounced"}))
    ok(api.post("/suppressions", json={"address": day.by_hand}))
    ok(api.delete(f"/suppressions/{day.lifted}"))
    ok(site.admin.post("/blocks", json={"address": day.blocked, "all_accounts": True}))
    ok(api.delete(f"/api-keys/{day.leaked.key_id}", params={"leaked": "true"}))
    ok(site.admin.delete(f"/keys/{day.admin_key['id']}"))
    ok(site.admin.delete(f"/operators/{day.operator['id']}"))
    ok(api.delete(f"/members/{day.members[0]['id']}"))
    ok(api.patch(f"/members/{day.members[1]['id']}", json={"role": "viewer"}))
    ok(api.post("/erasures", json={"address": day.erased["recipient"]}))
    ok(site.admin.delete(f"/accounts/{day.closed.id}"))
    day.paused.update(paused=True)
    ok(api.patch("/streams/resets", json={"viewable": False, "track_clicks": False, "paused": True}))
    ok(api.delete("/streams/old"))
    ok(api.post("/streams", json={"name": "offers", "kind": "bulk", "title": "Offers"}))
    day.streams = streams_of(account)
    ok(site.admin.delete(f"/domains/{account.domain}/shares/{day.sharer.id}"))
    ok(day.without_domain.api.delete(f"/domains/{ok(day.without_domain.api.get('/domains'))['data'][0]['id']}"))
    account.update(retention_days=0)
    day.sharer.update(paused=True)
    day.resumed_at = datetime.now(UTC)
    day.sharer.update(paused=False)
    eventually(lambda: count_rows(site, "webhooks", "endpoints WHERE enabled") == 0)
    day.newcomer = site.new_account(credits=3)
    day.newcomer.wait(day.newcomer.send_job())
    day.sent = [*day.waiting, *(job for email in day.replies.values() for job in email["jobs"])]
    for job in day.sent:
        account.wait(job["id"])


def streams_of(account):
    listed = ok(account.api.get("/streams"))["data"]
    return {each["name"]: {key: each[key] for key in each if not key.endswith("_at")} for each in listed}


def assert_nothing_is_undone(site, provider, day):
    account, api = day.account, day.account.api
    assert streams_of(account) == day.streams
    assert count_rows(site, "webhooks", "endpoints WHERE enabled") == count_rows(site, "intake", "sign_ins") == 0
    assert count_rows(site, "intake", f"accounts WHERE id = '{day.sharer.id}' AND counted_since > '{day.resumed_at}'")
    assert {api.get(f"/emails/{email_id}/content").status_code for email_id in day.hidden} == {403}
    assert ok(site.admin.get(f"/accounts/{account.id}"))["retention_days"] == 0
    for sender, email in ((day.sharer, account.email()), (day.without_domain, day.without_domain.email())):
        refused(sender.post(email), 403, "sender_identity_unavailable")
    for key, body in day.later.items():
        replay, first = ok(account.post(body, key), 202), day.replies[key]
        assert (replay["replayed"], replay["id"], replay["to"]) == (True, first["id"], first["to"])
        assert [(job["id"], job["status"]) for job in replay["jobs"]] == [(j["id"], "accepted") for j in first["jobs"]]
    refused(account.post(day.later["later/0"] | {"text": "Other"}, "later/0"), 409, "idempotency_conflict")
    assert len(account.jobs(tag="order:1042")) == 29
    assert [event["type"] for event in account.timeline(day.waiting[0]["id"])][1:] == ["job.processing", "job.accepted"]
    assert {job["error"]["code"] for job in account.jobs(email_id=day.canceled["id"])} == {"canceled"}
    [moved] = ok(api.get(f"/emails/{day.moved['id']}"))["jobs"]
    assert (moved["status"], moved["next_attempt_at"]) == ("queued", day.moved_to)
    assert account.job(day.erased["id"])["recipient"] == ""
    for key in (day.leaked, day.closed):
        refused(key.post(key.email()), 401, "unauthenticated")
    with site.client(day.admin_key["secret"], site.admin.base_url) as revoked:
        refused(revoked.get("/queue"), 401, "unauthenticated")
    assert ok(site.admin.get("/operators"))["data"] == []
    assert [(each["id"], each["role"]) for each in ok(api.get("/members"))["data"]] == [
        (day.members[1]["id"], "viewer")
    ]
    refused(site.admin.get(f"/accounts/{day.closed.id}"), 404, "not_found")
    refused(day.paused.post(day.paused.email()), 403, "account_paused")

    assert "You are unsubscribed" in api.get(day.link).text
    entries = ok(api.get("/suppressions", params={"stream": "*"}))["data"]
    listed = {day.left: "unsubscribe", day.bounced: "hard_bounce", day.by_hand: "manual"}
    assert {each["address"]: each["reason"] for each in entries} == listed
    for job in account.send(to=[*listed, day.blocked], stream="digest")["jobs"]:
        account.wait(job["id"], "failed", error="recipient_suppressed")
    wait_until_idle(site)
    assert {len(provider.stored[job["recipient"]]) for job in day.sent} == {1}
    assert not any(provider.stored[job["recipient"]] for job in day.canceled["jobs"])

    assert ok(site.admin.post(f"/accounts/{account.id}/credits", json=TOP_UP))["replayed"]
    assert Command(site.env)("audit", "--patience=30").stdout.endswith(": 0 differences.\n")
    used, reserved = len(day.sent) + 6, len(account.jobs(status="queued"))
    account.wait_for_credits(140 - used - reserved, reserved)
    assert ok(site.admin.get(f"/accounts/{day.newcomer.id}/credits"))["available"] == 2


def test_after_a_restore_of_everything_by_the_runbook_nothing_is_undone(site, provider, day):
    site.env |= site.servers.empty_databases()
    said = follow("operations.md", "Restore", env=site.env | {"folder": str(day.folder)})
    assert re.search(r"^ +2  API keys revoked again$", said, re.MULTILINE)
    assert "Their owners need new ones" in said
    assert "outcome_unknown" not in said
    with site.running():
        assert_nothing_is_undone(site, provider, day)
        assert day.account.job(day.unsent)["error"]["code"] == "body_lost"
        assert "There is nothing to repair" in follow("operations.md", "Repair", env=site.env)
        assert "Stop intake" in Command(site.env)("restore", day.folder, "--yes", exits=1).stderr
        wait_until_published(site, ("suppression", "changes"))


@pytest.mark.parametrize("service", ["intake", "billing", "suppression", "webhooks"])
def test_after_a_restore_of_one_database_nothing_is_undone(site, provider, day, service):
    sendy = Command(site.env)
    assert "Replace all the data" in sendy("restore", day.folder, service, exits=2).stderr
    sendy("restore", day.folder, service, "--yes")
    with site.running():
        assert_nothing_is_undone(site, provider, day)
        wait_until_published(site, ("suppression", "changes"))


def test_a_repair_after_a_failover_shows_its_plan_and_changes_nothing_until_it_is_told(site, day):
    lagging = SimpleNamespace(env=site.env | site.servers.empty_databases())
    for name in ("intake", "billing", "suppression", "webhooks"):
        url = lagging.env[f"SENDY_{name.upper()}_DATABASE_URL"]
        run("pg_restore", "--no-owner", f"--dbname={url}", day.folder / f"{name}.dump", env=site.env)
    sendy, jobs = Command(lagging.env), count_rows(lagging, "intake", "jobs")
    plan = sendy.json("repair", "--dry-run")
    assert (plan["jobs_caught_up"], plan["revocations"], plan["entries_removed"]) == (26, 2, 1)
    assert "Suppressions and blocks added again" in sendy("repair", exits=2).stderr
    assert count_rows(lagging, "intake", "jobs") == jobs
    assert sendy.json("repair", "--yes") == plan
    assert count_rows(lagging, "intake", "jobs") == jobs + plan["jobs_revived"]
    assert sendy.json("repair", "--yes") == {"keys_lost": 1}


def test_a_bad_backup_is_refused_and_a_good_one_is_never_overwritten(site, day, tmp_path):
    sendy, jobs = Command(site.env), count_rows(site, "intake", "jobs")
    manifest = json.loads((day.folder / "manifest.json").read_text())
    assert datetime.fromisoformat(manifest["time"]) <= datetime.now(UTC)
    assert {path.stat().st_mode & 0o077 for path in (day.folder, *day.folder.glob("*.dump"))} == {0}
    assert "already holds a backup" in sendy("backup", day.folder, exits=1).stderr

    def refusal():
        return sendy("restore", tmp_path, "--yes", exits=1).stderr

    assert "There is no" in refusal()
    shutil.copytree(day.folder, tmp_path, dirs_exist_ok=True)
    whole = (tmp_path / "intake.dump").read_bytes()
    (tmp_path / "intake.dump").write_bytes(whole[:-500])
    assert "is damaged" in refusal()
    (tmp_path / "manifest.json").unlink()
    assert "pg_restore failed" in refusal()
    shutil.copy(tmp_path / "billing.dump", tmp_path / "intake.dump")
    assert "not of intake's database" in refusal()
    assert count_rows(site, "intake", "jobs") == jobs


def test_a_pause_that_came_after_a_job_was_due_does_not_show_that_it_was_not_sent(site):
    site.servers.forget_events()
    site.env |= site.servers.empty_databases()
    site.sendy("migrate")
    with site.running():
        account = site.new_account()
        ok(account.api.post("/streams", json={"name": "slow"}))
        ok(account.api.patch("/streams/slow", json={"paused": True}))
        account.send(to=[unique_address() for _ in range(3)], stream="slow")
        wait_until_published(site)
    url, sendy = site.env["SENDY_INTAKE_DATABASE_URL"], Command(site.env)
    run("psql", url, "-c", "DELETE FROM grants", env=site.env)  # so that it has gone back in time
    assert "outcomes_unknown" not in sendy.json("repair", "--dry-run")
    run("psql", url, "-c", "UPDATE streams SET paused = false, paused_at = NULL", env=site.env)
    plan = sendy.json("repair", "--dry-run")
    assert (plan["streams"], plan.get("outcomes_unknown")) == (1, None)
    run("psql", url, "-c", "UPDATE streams SET paused = true, paused_at = now()", env=site.env)
    assert sendy.json("repair", "--dry-run")["outcomes_unknown"] == 3


def test_an_unsubscribe_that_was_undone_stays_so_after_kafka_has_forgotten_both(site, provider):
    with site.running():
        account, address = site.new_account(), unique_address()
        ok(account.api.post("/streams", json={"name": "digest", "kind": "bulk"}))
        account.send(to=address, stream="digest")
        link = provider.wait_for(address).message["List-Unsubscribe"].strip("<>")
        for form in ({}, {"action": "undo"}):
            assert account.api.post(link, data=form).status_code == 200
        wait_until_published(site, ("suppression", "changes"))
    site.servers.forget_events()
    assert "entries_added" not in Command(site.env).json("repair", "--dry-run")
