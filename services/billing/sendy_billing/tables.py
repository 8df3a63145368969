"""Billing's tables."""

from sqlalchemy import (
    ARRAY,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Date,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    func,
    text,
)

from sendy_common.db.column_types import Id, Time
from sendy_common.events import account_events, set_aside

metadata = MetaData()

# Every change to an account's money locks its row here first.
balances = Table(
    "balances",
    metadata,
    Column("account_id", Id, primary_key=True),
    Column("granted", BigInteger, nullable=False, server_default="0"),
    Column("available", BigInteger, CheckConstraint("available >= 0"), nullable=False, server_default="0"),
    Column("reserved", BigInteger, CheckConstraint("reserved >= 0"), nullable=False, server_default="0"),
    Column("used", BigInteger, CheckConstraint("used >= 0"), nullable=False, server_default="0"),
    CheckConstraint("granted = available + reserved + used", name="every_credit_is_somewhere"),
)

grants = Table(
    "grants",
    metadata,
    Column("id", Id, primary_key=True),
    Column("account_id", Id, ForeignKey(balances.c.account_id), nullable=False),
    Column("amount", Integer, CheckConstraint("amount <> 0"), nullable=False),
    Column("reference", Text, nullable=False),
    Column("created_at", Time, nullable=False, server_default=func.now()),
    UniqueConstraint("account_id", "reference"),
)

# Makes a repeated Reserve harmless, and refuses one that arrives after its Cancel.
reservations = Table(
    "reservations",
    metadata,
    Column("submission_id", Id, primary_key=True),
    Column("job_ids", ARRAY(Id), nullable=False),
    Column("cancelled", Boolean, nullable=False, server_default=false()),
)

holds = Table(
    "holds",
    metadata,
    Column("job_id", Id, primary_key=True),
    Column("account_id", Id, nullable=False),
    Column("state", Text, nullable=False, server_default="held"),
    Column("created_at", Time, nullable=False, server_default=func.now()),
    CheckConstraint("state IN ('held', 'charged', 'released')", name="holds_state_check"),
    Index("holds_open", "job_id", postgresql_where=text("state = 'held'")),
    Index("holds_by_account", "account_id", "state"),
)

daily_usage = Table(
    "daily_usage",
    metadata,
    Column("account_id", Id, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("accepted", BigInteger, CheckConstraint("accepted > 0"), nullable=False),
    Index("daily_usage_by_day", text("day DESC"), "account_id"),
)

low_levels = Table(
    "low_levels",
    metadata,
    Column("account_id", Id, primary_key=True),
    Column("low_at", Integer, CheckConstraint("low_at > 0"), nullable=False),
)

account_outbox = account_events.declare_table(metadata)
set_aside_events = set_aside.declare_table(metadata)
