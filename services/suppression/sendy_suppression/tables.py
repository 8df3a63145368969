"""Suppression's tables. Addresses are in lower case, with the domain in ASCII."""

from sqlalchemy import BigInteger, Boolean, Column, Index, MetaData, Table, Text, func, text
from sqlalchemy.dialects.postgresql import JSONB

from sendy_common.db.column_types import Id, Time

metadata = MetaData()

# Entries on a stream outlive it, so that making it again brings nobody back.
entries = Table(
    "suppressions",
    metadata,
    Column("address", Text, primary_key=True),
    Column("account_id", Id, primary_key=True),
    Column("stream", Text, primary_key=True),  # empty for the whole account
    Column("id", Id, nullable=False),
    Column("reason", Text, nullable=False),
    Column("job_id", Id),
    Column("created_at", Time, nullable=False),
)

# Outlives the entry, so that a repeated event does not undo a removal.
causes = Table(
    "causes",
    metadata,
    Column("job_id", Id, primary_key=True),
    Column("reason", Text, primary_key=True),
)

# A trigger adds each change of `suppressions` and `blocks`, which waits here until it is published.
changes = Table(
    "changes",
    metadata,
    Column("number", BigInteger, primary_key=True),
    Column("time", Time, nullable=False),
    Column("removed", Boolean, nullable=False),
    Column("entry", JSONB, nullable=False),
)

BLOCK_SCOPE = text("COALESCE(account_id::text, ''::text)")

blocks = Table(
    "blocks",
    metadata,
    Column("id", Id, primary_key=True),
    Column("address", Text, nullable=False),
    Column("account_id", Id),  # null for all accounts
    Column("created_at", Time, nullable=False, server_default=func.now()),
    Index("blocks_once", "address", BLOCK_SCOPE, unique=True),
)
