"""Runs a service's Alembic revisions, which are in its own `migrations` folder.

The release before keeps serving meanwhile. So a revision must rewrite no large table, must build its indexes with
`create_index_concurrently`, and must be safe to run again from its start after any of those.
"""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
from alembic import command, op
from alembic.config import Config
from sqlalchemy import Connection, NullPool, create_engine, func, select, text
from sqlalchemy.exc import DBAPIError

from sendy_common.db.session import SET_SESSION, read_url

_LOCK_ID = 0x53454E4459
# While a revision waits for a table, every other query on that table waits behind it.
LOCK_TIMEOUT = "300ms"
RETRY_SECONDS = 1
MAX_TRIES = 300


def migrate(url: str, revisions: Path) -> None:
    """Brings a database up to date, a revision at a time. A second runner waits, then finds nothing to do."""
    address, options, settings = read_url(url)
    settings |= {"lock_timeout": LOCK_TIMEOUT, "statement_timeout": "0"}
    engine = create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(address, **options), poolclass=NullPool
    )
    with engine.connect() as connection:
        connection.exec_driver_sql(SET_SESSION, (list(settings), list(settings.values())))
        # By polling: an index that is built concurrently would wait for a runner that waited in Postgres.
        while not connection.scalar(select(func.pg_try_advisory_lock(_LOCK_ID))):
            connection.commit()
            time.sleep(RETRY_SECONDS / 4)
        connection.commit()
        _upgrade_patiently(connection, revisions)


def _upgrade_patiently(connection: Connection, revisions: Path) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("path_separator", "newline")
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    config.set_main_option("version_locations", str(revisions).replace("%", "%%"))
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
