"""The webhook service's tables."""

from sqlalchemy import (
    ARRAY,
    Boolean,
    CheckConstraint,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    func,
    text,
    true,
)

from sendy_common.db.column_types import Id, Time
from sendy_common.events import set_aside

metadata = MetaData()

endpoints = Table(
    "endpoints",
    metadata,
    Column("id", Id, primary_key=True),
    Column("account_id", Id, nullable=False),
    Column("url", Text, nullable=False),
    Column("events", ARRAY(Text), nullable=False),
    Column("sealed_secret", LargeBinary, nullable=False),
    Column("enabled", Boolean, nullable=False, server_default=true()),
    # It gets no event from before this, however far behind the consumer is.
    Column("enabled_at", Time, nullable=False, server_default=func.now()),
    Column("disabled_reason", Text, nullable=False, server_default=""),
    Column("failing_since", Time),  # the first failure since the last success
    # Its deliveries may be too many for one request to delete, so the row stays until they are pruned.
    Column("deleted", Boolean, nullable=False, server_default=false()),
    Column("created_at", Time, nullable=False, server_default=func.now()),
    CheckConstraint("NOT (deleted AND enabled)"),
    Index("endpoints_by_account", "account_id", "id"),
    Index("endpoints_deleted", "id", postgresql_where=text("deleted")),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Id, primary_key=True),
    Column("webhook_id", Id, ForeignKey(endpoints.c.id, ondelete="CASCADE"), nullable=False),
    Column("event_id", Id, nullable=False),
    Column("event_type", Text, nullable=False),
    Column("job_id", Id),  # null for an account event
    Column("event", LargeBinary, nullable=False),
    Column("status", Text, nullable=False, server_default="pending"),
    Column("attempts", Integer, nullable=False, server_default="0"),
    Column("response_status", Integer, nullable=False, server_default="0"),
    Column("error", Text, nullable=False, server_default=""),
    Column("last_attempt_at", Time),
    # During an attempt this is the end of its lease, so a replica that dies loses nothing.
    Column("next_attempt_at", Time, server_default=func.now()),
    Column("created_at", Time, nullable=False, server_default=func.now()),
    UniqueConstraint("event_id", "webhook_id"),
    CheckConstraint("status IN ('pending', 'succeeded', 'failed')", name="deliveries_status_check"),
    CheckConstraint("(status = 'pending') = (next_attempt_at IS NOT NULL)"),
    Index("deliveries_log", "webhook_id", "status", "id"),
    Index("deliveries_due", "webhook_id", "next_attempt_at", postgresql_where=text("next_attempt_at IS NOT NULL")),
    Index("deliveries_by_job", "job_id"),
)

retired_secrets = Table(
    "retired_secrets",
    metadata,
    Column("id", Id, primary_key=True),
    Column("endpoint_id", Id, ForeignKey(endpoints.c.id, ondelete="CASCADE"), nullable=False),
    Column("sealed_secret", LargeBinary, nullable=False),
    Column("signs_until", Time, nullable=False),
    Index("retired_secrets_by_endpoint", "endpoint_id"),
)

erased_jobs = Table(
    "erased_jobs",
    metadata,
    Column("job_id", Id, primary_key=True),
    Column("erased_at", Time, nullable=False, server_default=func.now()),
    Column("keeps_recipient", Boolean, nullable=False, server_default=false()),
    Index("erased_jobs_oldest", "erased_at"),
)

# One row. A restore takes it back with the deliveries, so the erasures since are made again.
erasure_progress = Table("erasure_progress", metadata, Column("done_before", Time, nullable=False))

set_aside_events = set_aside.declare_table(metadata)
