"""`sendy migrate`: every database's revisions, and the one step that spans two databases.

Before 0.2.0, billing kept the balances. They move to intake after intake's revisions and before billing's. Each of the
three steps is atomic and can be repeated.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from alembic.util import CommandError
from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError

from sendy_common import migrations
from sendy_common.fields import new_id
from sendy_deploy import services

LOAN = "lent at the upgrade to 0.2.0"


class UpgradeError(Exception):
    pass


def upgrade(chosen: Sequence[str], url_of: Callable[[str], str]) -> Iterator[str]:
    """Yields each service as its database is done. Intake and billing go together while balances have to move."""
    names = set(chosen)
    if "billing" in names:
        with _blaming("billing"), _connect(url_of("billing")) as billing:
            if _has(billing, "balances") and billing.scalar(text("SELECT EXISTS (SELECT FROM balances)")):
                names.add("intake")
    if "intake" in names:
        with _blaming("intake"), _connect(url_of("intake")) as intake:
            if _lacks_balances(intake):
                names.add("billing")
    in_order = [name for name in services.WITH_DATABASE if name in names]
    for name in in_order:  # all first, so that a refusal changes nothing
        with _blaming(name):
            migrations.require_stop_if_needed(url_of(name), services.revisions(name))
    for name in in_order:
        with _blaming(name):
            if name == "billing" and "intake" in names:
                with _connect(url_of("intake")) as intake, _connect(url_of(name)) as billing:
                    _move_balances(billing, intake)
            services.migrate(name, url_of(name))
        yield name


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, DBAPIError, CommandError, migrations.StillInUse) as error:
        variable = services.variable(name, "DATABASE_URL")
        raise UpgradeError(f"Could not migrate the database in {variable}: {error}") from None


@contextmanager
def _connect(url: str) -> Iterator[Connection]:
    """It waits for locks as long as it takes, since a second runner may be in the middle of a revision."""
    with migrations.connect(url) as database:
        database.execute(text("SET lock_timeout = 0"))
        yield database


def _has(database: Connection, table: str) -> bool:
    return bool(database.scalar(text("SELECT to_regclass(:table) IS NOT NULL"), {"table": table}))


def _lacks_balances(intake: Connection) -> bool:
    waiting = "balances WHERE granted IS NULL" if _has(intake, "balances") else "accounts"
    return _has(intake, "accounts") and bool(intake.scalar(text(f"SELECT EXISTS (SELECT FROM {waiting})")))


def _move_balances(billing: Connection, intake: Connection) -> None:
    """Intake has counted what its jobs took. That covers events that billing never read, and claims that it undid."""

    def copy(table: str, rows: str, write: str) -> None:
        if _has(billing, table) and (found := billing.scalar(text(f"SELECT json_agg(t)::text FROM ({rows}) t"))):
            intake.execute(text(write), {"rows": found})

    intake.execute(text("LOCK balances IN EXCLUSIVE MODE"))  # against a second runner
    if not _lacks_balances(intake):
        return
    copy(
        "grants",
        "SELECT id, account_id, amount, reference, created_at FROM grants",
        """
        INSERT INTO grants (id, account_id, amount, reference, created_at)
        SELECT id, account_id, amount, reference, created_at FROM json_populate_recordset(NULL::grants, :rows)
        JOIN balances USING (account_id) WHERE granted IS NULL
        """,
    )
    copy(
        "low_levels",
        "SELECT account_id, low_at FROM low_levels",
        """
        UPDATE balances SET low_at = moved.low_at FROM json_populate_recordset(NULL::balances, :rows) moved
        WHERE balances.account_id = moved.account_id
        """,
    )
    copy(
        "account_outbox",
        "SELECT id, account_id, events FROM account_outbox",
        """
        INSERT INTO account_outbox (account_id, events)
        SELECT account_id, events FROM json_populate_recordset(NULL::account_outbox, :rows) ORDER BY id
        """,
    )
    granted = "(SELECT coalesce(sum(amount), 0) FROM grants WHERE grants.account_id = balances.account_id)"
    # Only if billing was restored from an older backup than intake. A balance cannot go below zero.
    short = intake.execute(text(f"SELECT account_id, taken - {granted} FROM balances WHERE granted IS NULL"))
    for account_id, amount in short.all():
        if amount > 0:
            intake.execute(
                text(
                    "INSERT INTO grants (id, account_id, amount, reference) VALUES (:id, :account_id, :amount, :loan)"
                ),
                {"id": new_id(), "account_id": account_id, "amount": amount, "loan": LOAN},
            )
    intake.execute(text(f"UPDATE balances SET granted = {granted} WHERE granted IS NULL"))
    intake.commit()
