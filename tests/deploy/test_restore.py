"""Backup and restore, by the commands in docs/operations.md."""

import asyncio
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from aiokafka.admin import AIOKafkaAdminClient

from sendy_common.events import kafka
from sendy_common.runtime.settings import KafkaSettings
from tests.deploy.production import Site
from tests.support.account import ok, unique_address
from tests.support.checkout import ROOT, follow, run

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
    """Returns what matching billing to intake printed."""
    shutil.copytree(site.home.path / intake, folder, dirs_exist_ok=True)
    shutil.copy(site.home.path / billing / "billing.dump", folder)
    (folder / "deploy").symlink_to(ROOT / "deploy")
    site.env |= site.servers.empty_databases()
    follow("operations.md", "Restore", cwd=folder, env=site.env)
    asyncio.run(delete_topic(site.servers.settings))
    return follow("operations.md", "Match billing to intake", cwd=folder, env=site.env)


async def delete_topic(settings):
    settings = KafkaSettings(**{name.removeprefix("SENDY_").lower(): value for name, value in settings.items()})
    admin = AIOKafkaAdminClient(**kafka.client_options(settings))
    try:
        await admin.start()
        await admin.delete_topics([kafka.TOPIC])
    finally:
        await admin.close()


def assert_sound(site, account, *, available, used):
    assert site.sendy("audit", "--patience=0").endswith(": 0 differences.\n")
    assert account.credits() == {"available": available, "reserved": 1}
    assert account.used() == used
    assert account.suppressed() == {"gone@example.org": "manual"}
    assert account.send(key="first", to="ada@example.org")["replayed"]
    account.wait(account.send_job())
    account.wait_for_credits(available - 1, reserved=1)


def test_a_restore_of_one_moment_has_the_same_books_after_matching(site, account, tmp_path):
    def rows(dump):
        text = run("pg_restore", "--data-only", "--file=-", tmp_path / dump, env=site.env)
        return sorted(line for line in text.splitlines() if "\t" in line)

    restore(site, tmp_path, intake="late", billing="late")
    run(
        "pg_dump", "--format=custom", "--file", tmp_path / "after", site.env["SENDY_BILLING_DATABASE_URL"], env=site.env
    )
    before = rows("billing.dump")
    assert f"{account.id}\t13\t6\t1\t6" in before
    assert rows("after") == before


def test_when_intake_is_older_the_credits_of_the_jobs_it_lost_are_returned(site, account, tmp_path):
    assert account.id not in restore(site, tmp_path, intake="early", billing="late")
    with site.running():
        assert_sound(site, account, available=11, used=1)


def test_when_billing_is_older_its_missing_jobs_are_charged_and_a_lost_grant_can_be_made_again(site, account, tmp_path):
    assert f"{account.id} |            4" in restore(site, tmp_path, intake="late", billing="early")
    with site.running():
        ok(site.admin.post(f"/accounts/{account.id}/credits", json=TOP_UP))
        ok(site.admin.post(f"/accounts/{account.id}/credits", json={"amount": -4, "reference": "loan repaid"}))
        assert_sound(site, account, available=6, used=6)
