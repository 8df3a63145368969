"""A backup that the last release's runbook made, restored by today's command: with its events, and without."""

import re
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tests.deploy import production
from tests.deploy.recovery import wait_until_idle, wait_until_published
from tests.support.account import ok, refused, tomorrow, unique_address
from tests.support.checkout import ROOT, follow, run
from tests.support.command import Command
from tests.support.release import SECOND_RELEASE, sendy_at

pytestmark = pytest.mark.slow


@pytest.fixture
def site(servers, provider):
    servers.forget_events()
    site = production.Site(servers, provider, replicas=1, services=("intake", "billing", "suppression", "dispatcher"))
    site.env["SENDY_RECONCILE_SECONDS"] = "1"
    return site


@pytest.fixture
def past(site, tmp_path, monkeypatch):
    """Three jobs wait at the backup, and two of them are sent after it."""
    with monkeypatch.context() as patch:
        patch.setattr(production, "SENDY", sendy_at(SECOND_RELEASE))
        runbook = run("git", "show", f"{SECOND_RELEASE}:docs/operations.md", cwd=ROOT)
        site.sendy("migrate")
        with site.running():
            account = site.new_account(credits=10)
            *sent, waiting = (account.send(scheduled_at=tomorrow()) for _ in range(3))
            commands = re.search(r"### Back up\n.*?```sh\n(.*?)```", runbook, re.DOTALL)[1]
            run("bash", "-euc", commands, cwd=tmp_path, env=site.env)
            for email in sent:
                ok(account.api.patch(f"/emails/{email['id']}", json={"scheduled_at": datetime.now(UTC).isoformat()}))
            later = account.email(to="bounce@simulator.test")
            account.wait(ok(account.post(later, "later"), 202)["jobs"][0]["id"], delivery_status="bounced")
            account.wait_for_credits(available=6, reserved=1)
            wait_until_published(site)
    return SimpleNamespace(
        account=account, later=later, waiting=waiting["jobs"][0], sent=[email["jobs"][0] for email in sent]
    )


def test_it_restores_and_without_kafka_nothing_is_sent_until_the_operator_chooses(site, provider, past, tmp_path):
    account, sent = past.account, past.sent

    def assert_sound(available, reserved):
        wait_until_idle(site)
        assert [len(provider.stored[job["recipient"]]) for job in sent] == [1, 1]
        assert Command(site.env)("audit", "--patience=30").stdout.endswith(": 0 differences.\n")
        account.wait_for_credits(available, reserved)

    site.env |= site.servers.empty_databases()
    done = Command(site.env).json("restore", tmp_path)
    assert done == {"jobs_caught_up": 2, "jobs_revived": 1, "entries_added": 1}
    with site.running():
        assert ok(account.post(past.later, "later"), 202)["replayed"]
        refused(account.post(past.later | {"to": unique_address()}, "later"), 409, "idempotency_conflict")
        assert account.suppressed() == {"bounce@simulator.test": "hard_bounce"}
        assert_sound(available=6, reserved=1)

    # With Kafka gone, billing's charges still tell what was accepted. Nothing tells whether the third was canceled.
    site.servers.forget_events()
    done = Command(site.env).json("restore", tmp_path, "intake", "--yes")
    assert done == {"jobs_caught_up": 2, "jobs_revived": 1, "outcomes_unknown": 1}
    with site.running():
        assert_sound(available=6, reserved=1)

    site.servers.forget_events()
    assert "held back as outcome_unknown" in Command(site.env)("restore", tmp_path, "--yes").stdout
    with site.running():
        sendy = Command(site.env)
        assert sendy.json("jobs", "retry-now", "--all-accounts", "--status=queued", "--yes")["count"] == 0
        assert_sound(available=7, reserved=3)
        assert sendy.json("repair") == {}
        for job in sent:
            sendy("jobs", "cancel", "--all-accounts", f"--recipient={job['recipient']}", "--yes")
        follow("operations.md", "Jobs that may have been sent", env=site.env)
        assert account.job(past.waiting["id"])["next_attempt_at"] == past.waiting["next_attempt_at"]
        assert_sound(available=9, reserved=1)
