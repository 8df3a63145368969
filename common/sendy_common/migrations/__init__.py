"""Runs a service's Alembic revisions, which are in its own `migrations` folder."""

from pathlib import Path

import asyncpg
from alembic import command, op
from alembic.config import Config
from sqlalchemy import Connection, NullPool, text
from sqlalchemy.ext.asyncio import create_async_engine

_LOCK_ID = 0x53454E4459


async def migrate(url: str, revisions: Path) -> None:
    """Brings a database up to date in one transaction. A second runner waits, then finds nothing to do."""
    engine = create_async_engine(
        "postgresql+asyncpg://", async_creator=lambda: asyncpg.connect(url), poolclass=NullPool
    )
    async with engine.begin() as connection:
        await connection.execute(text(f"SELECT pg_advisory_xact_lock({_LOCK_ID})"))
        await connection.run_sync(_upgrade, revisions)


def _upgrade(connection: Connection, revisions: Path) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("path_separator", "newline")
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    config.set_main_option("version_locations", str(revisions).replace("%", "%%"))
    command.upgrade(config, "head")


def run_sql_beside(revision_file: str) -> None:
    """Runs the `.sql` file that has the revision's name."""
    script = Path(revision_file).with_suffix(".sql").read_text()
    # On the driver itself, since SQLAlchemy takes one statement at a time.
    op.get_bind().connection.run_async(lambda driver: driver.execute(script))
