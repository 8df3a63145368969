"""Billing's tables. Their defaults, constraints and indexes are in the migrations."""

from sqlalchemy import BigInteger, Boolean, Column, Date, Integer, MetaData, Table, Text

from sendy_common.db.column_types import Id, Time
from sendy_common.events import set_aside

metadata = MetaData()

grants = Table(
    "grants",
    metadata,
    Column("id", Id, primary_key=True),
    Column("account_id", Id, nullable=False),
    Column("amount", Integer, nullable=False),
    Column("reference", Text, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("pending", Boolean, nullable=False),
)

charges = Table(
    "charges",
    metadata,
    Column("job_id", Id, primary_key=True),
    Column("account_id", Id, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("day", Date),
)

daily_usage = Table(
    "daily_usage",
    metadata,
    Column("account_id", Id, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("accepted", BigInteger, nullable=False),
    Column("undated", BigInteger, nullable=False),
)

set_aside_events = set_aside.declare_table(metadata)
