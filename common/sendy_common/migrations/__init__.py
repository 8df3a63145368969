"""Runs a service's Alembic revisions, which are in its own `migrations` folder.

Unless a revision sets `needs_stop`, the release before keeps serving meanwhile. It must then rewrite no large table,
must build its indexes with `create_index_concurrently`, and must be safe to run again after any of those.
"""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
from alembic import command, op
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, NullPool, create_engine, func, select, text
from sqlalchemy.exc import DBAPIError

from sendy_common.db.session import SET_SESSION, read_url

_LOCK_ID = 0x53454E4459
# While a revision waits for a table, every other query on that table waits behind it.
LOCK_TIMEOUT = "300ms"
RETRY_SECONDS = 1
MAX_TRIES = 300
LEAVING_SECONDS = 3  # for the connections of a service that has just stopped
_OWN_NAME = "sendy migrate"
_OTHER_SESSIONS = text(
    """
    SELECT format('%s from %s (pid %s)', usename, coalesce(host(client_addr), 'this host'), pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename IS NOT NULL AND application_name = ANY(:names)
        AND backend_type IS DISTINCT FROM 'autovacuum worker'
    """
)


class StillInUse(Exception):
    pass


@contextmanager
def connect(url: str) -> Iterator[Connection]:
    address, options, settings = read_url(url)
    options["application_name"] = _OWN_NAME
    settings |= {"lock_timeout": LOCK_TIMEOUT, "statement_timeout": "0"}
    engine = create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(address, **options), poolclass=NullPool
    )
    with engine.connect() as connection:
        connection.exec_driver_sql(SET_SESSION, (list(settings), list(settings.values())))
        connection.commit()
        yield connection


def require_stop_if_needed(url: str, revisions: Path) -> None:
    """Raises if a revision that needs a stop is due, and a replica is connected."""
    with connect(url) as connection:
        current = MigrationContext.configure(connection).get_current_revision()
        due = ScriptDirectory.from_config(_config(revisions)).iterate_revisions("head", current)
        if not current or not any(getattr(each.module, "needs_stop", False) for each in due):
            return
        # Releases before 0.2.0 give no name, unless the URL does.
        names = ["", read_url(url)[1]["application_name"]]
        for _ in range(LEAVING_SECONDS * 4):
            connection.rollback()  # or the view would not change
            if not (others := connection.scalars(_OTHER_SESSIONS, {"names": names}).all()):
                return
            time.sleep(0.25)
    raise StillInUse(
        f"this upgrade needs every Sendy service stopped, and these are still connected: {', '.join(others[:5])}. "
        "Stop them and any pooler that keeps their connections open, and run this again"
    )


def is_current(connection: Connection, revisions: Path) -> bool:
    head = ScriptDirectory.from_config(_config(revisions)).get_current_head()
    return MigrationContext.configure(connection).get_current_revision() == head


def migrate(url: str, revisions: Path) -> None:
    """Brings a database up to date, a revision at a time. A second runner waits, then finds nothing to do."""
    with connect(url) as connection:
        # By polling: an index that is built concurrently would wait for a runner that waited in Postgres.
        while not connection.scalar(select(func.pg_try_advisory_lock(_LOCK_ID))):
            connection.commit()
            time.sleep(RETRY_SECONDS / 4)
        connection.commit()
        _upgrade_patiently(connection, revisions)


def _config(revisions: Path) -> Config:
    config = Config()
    config.set_main_option("path_separator", "newline")
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    config.set_main_option("version_locations", str(revisions).replace("%", "%%"))
    return config


def _upgrade_patiently(connection: Connection, revisions: Path) -> None:
    config = _config(revisions)
    config.attributes["connection"] = connection
    for tries in itertools.count(1):
        try:
            command.upgrade(config, "head")
            break
        except DBAPIError as error:
            in_the_way = isinstance(error.orig, psycopg.errors.LockNotAvailable | psycopg.errors.DeadlockDetected)
            if not in_the_way or tries == MAX_TRIES:
                raise
        connection.rollback()
        time.sleep(RETRY_SECONDS)


def run_sql_beside(revision_file: str) -> None:
    """Runs the `.sql` file that has the revision's name."""
    run_sql(Path(revision_file).with_suffix(".sql").read_text())


def run_sql(script: str) -> None:
    op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})


def create_index_concurrently(name: str, definition: str, *, unique: bool = False) -> None:
    """`definition` is what follows ON. This commits what the revision has done so far."""
    with _outside_transaction():
        valid = text("SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass(:name)")
        if not op.get_bind().scalar(valid, {"name": name}):
            run_sql(f"DROP INDEX CONCURRENTLY IF EXISTS {name}")  # what an interrupted build left
            run_sql(f"CREATE {'UNIQUE ' * unique}INDEX CONCURRENTLY {name} ON {definition}")


def drop_index_concurrently(name: str) -> None:
    with _outside_transaction():
        run_sql(f"DROP INDEX CONCURRENTLY IF EXISTS {name}")


@contextmanager
def _outside_transaction() -> Iterator[None]:
    """With no lock timeout, since such statements wait for older transactions and hold up no query."""
    with op.get_context().autocommit_block():
        run_sql("SET lock_timeout = 0")
        try:
            yield
        finally:
            run_sql(f"SET lock_timeout = '{LOCK_TIMEOUT}'")
