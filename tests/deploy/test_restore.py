"""Backup and restore, by the commands in docs/operations.md."""

import asyncio
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from aiokafka.admin import AIOKafkaAdminClient

from sendy_common.events import kafka
from sendy_common.events.topics import JOB_EVENTS
from sendy_common.runtime.settings import KafkaSettings
from tests.deploy.production import Site
from tests.support.account import ok, unique_address
from tests.support.checkout import follow

pytestmark = pytest.mark.slow

TOMORROW = (datetime.now(UTC) + timedelta(days=1)).isoformat()
TOP_UP = {"amount": 10, "reference": "invoice 2"}


@pytest.fixture(scope="module")
def site(servers, provider):
    site = Site(servers, provider, replicas=1, services=("intake", "billing", "suppression", "dispatcher"))
    site.env["SENDY_RECONCILE_SECONDS"] = "1"
    site.sendy("migrate")
    return site


@pytest.fixture(scope="module")
def account(site):
    """Backed up `early` with 1 of 3 credits used and 1 held, and `late` with 6 of 13 used and 1 held."""

    def back_up(moment):
        (site.home.path / moment).mkdir()
        follow("operations.md", "Back up", cwd=site.home.path / moment, env=site.env)

    with site.running():
        account = site.new_account(credits=3)
        account.wait(account.send_job(key="first", to="ada@example.org"))
        ok(account.api.post("/suppressions", json={"address": "gone@example.org"}))
        scheduled = account.send(scheduled_at=TOMORROW)
        account.wait_for_credits(available=1, reserved=1)
        back_up("early")

        ok(account.api.post(f"/emails/{scheduled['id']}/cancel"))
        ok(site.admin.post(f"/accounts/{account.id}/credits", json=TOP_UP))
        account.send(to=[unique_address() for _ in range(5)])
        account.send(scheduled_at=TOMORROW)
        account.wait_for_credits(available=6, reserved=1)
        back_up("late")
    return account


def restore(site, folder, *, intake, billing):
    shutil.copytree(site.home.path / intake, folder, dirs_exist_ok=True)
    shutil.copy(site.home.path / billing / "billing.dump", folder)
    site.env |= site.servers.empty_databases()
    follow("operations.md", "Restore", cwd=folder, env=site.env)
    asyncio.run(delete_topic(site.servers.settings))


async def delete_topic(settings):
    settings = KafkaSettings(**{name.removeprefix("SENDY_").lower(): value for name, value in settings.items()})
    admin = AIOKafkaAdminClient(**kafka.client_options(settings))
    try:
        await admin.start()
        await admin.delete_topics([JOB_EVENTS.name])
    finally:
        await admin.close()


def assert_sound(site, account, *, available, used):
    assert site.sendy("audit", "--patience=30").endswith(": 0 differences.\n")
    assert account.credits() == {"available": available, "reserved": 1}
    assert account.used() == used
    assert account.suppressed() == {"gone@example.org": "manual"}
    assert account.send(key="first", to="ada@example.org")["replayed"]
    account.wait(account.send_job())
    account.wait_for_credits(available - 1, reserved=1)


@pytest.mark.parametrize("billing", ["late", "early"])
def test_billing_catches_up_with_intake_and_counts_a_repeated_grant_once(site, account, tmp_path, billing):
    restore(site, tmp_path, intake="late", billing=billing)
    with site.running():
        assert ok(site.admin.post(f"/accounts/{account.id}/credits", json=TOP_UP))["replayed"]
        assert_sound(site, account, available=6, used=6)


def test_when_intake_is_older_it_gets_the_later_grants_back(site, account, tmp_path):
    restore(site, tmp_path, intake="early", billing="late")
    with site.running():
        account.wait_for_credits(available=11)
