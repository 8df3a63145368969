"""What the tests of restoring share."""

from sendy_deploy.services import variable
from tests.support.account import ok
from tests.support.checkout import run
from tests.support.waiting import eventually


def count_rows(site, service, table):
    url = site.env[variable(service, "DATABASE_URL")]
    return int(run("psql", url, "--no-psqlrc", "-At", "-c", f"SELECT count(*) FROM {table}", env=site.env))


def wait_until_published(site, *earlier):
    """`earlier` are further tables that events pass through, each with its service."""
    for service, table in (*earlier, ("intake", "outbox"), ("intake", "account_outbox")):
        eventually(lambda: count_rows(site, service, table) == 0, every=0.2)  # noqa: B023


def wait_until_idle(site):
    """Until all that may go has gone, so that a test can tell what was not sent."""
    eventually(lambda: not any(ok(site.admin.get("/queue"))[name] for name in ("due", "processing")))
