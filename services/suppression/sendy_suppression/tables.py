"""Suppression's tables. Addresses are in lower case, with the domain in ASCII."""

from sqlalchemy import CheckConstraint, Column, Index, MetaData, PrimaryKeyConstraint, Table, Text, func, text

from sendy_common.db.column_types import Id, Time

metadata = MetaData()

entries = Table(
    "entries",
    metadata,
    Column("account_id", Id),
    Column("address", Text),
    Column("id", Id, nullable=False),
    Column("reason", Text, CheckConstraint("reason IN ('hard_bounce', 'complaint', 'manual')"), nullable=False),
    Column("job_id", Id),
    Column("created_at", Time, nullable=False, server_default=func.now()),
    PrimaryKeyConstraint("address", "account_id"),
    Index("entries_newest", "account_id", "id"),
    Index("entries_by_reason", "account_id", "reason", "id"),
)

# Apart from `entries`, where the first release would take each for a block on the whole account. They outlive
# their stream, so that making it again brings nobody back.
stream_entries = Table(
    "stream_entries",
    metadata,
    Column("account_id", Id),
    Column("stream", Text),
    Column("address", Text),
    Column("id", Id, nullable=False),
    Column("reason", Text, CheckConstraint("reason IN ('unsubscribe', 'manual')"), nullable=False),
    Column("job_id", Id),
    Column("created_at", Time, nullable=False, server_default=func.now()),
    PrimaryKeyConstraint("address", "account_id", "stream"),
    Index("stream_entries_newest", "account_id", "id"),
    Index("stream_entries_by_stream", "account_id", "stream", "id"),
    Index("stream_entries_by_reason", "account_id", "reason", "id"),
)

# Outlives the entry, so that a repeated event does not undo a removal.
causes = Table(
    "causes",
    metadata,
    Column("job_id", Id, primary_key=True),
    Column("reason", Text, primary_key=True),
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
