"""Intake's tables. Their defaults, constraints and indexes are in the migrations."""

from sqlalchemy import BigInteger, Boolean, Column, Date, Integer, LargeBinary, MetaData, SmallInteger, Table, Text
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from sendy_common.db.column_types import Id, Time
from sendy_common.events.set_aside import declare_table

metadata = MetaData()

accounts = Table(
    "accounts",
    metadata,
    Column("id", Id, primary_key=True),
    Column("name", Text, nullable=False),
    Column("paused", Boolean, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("closed_at", Time),
    Column("providers", ARRAY(Text), nullable=False),
    Column("bulk_providers", ARRAY(Text), nullable=False),
    Column("templates_revision", Id),
    Column("pause_reason", Text, nullable=False),
    Column("counted_since", Time, nullable=False),
    Column("auto_paused", Boolean, nullable=False),
    Column("retention_days", Integer, nullable=False),
    Column("closure_announced", Boolean, nullable=False),
    Column("erasing", Boolean, nullable=False),
    Column("erased_at", Time),
    Column("paused_at", Time),
)

balances = Table(
    "balances",
    metadata,
    Column("account_id", Id, primary_key=True),
    Column("granted", BigInteger),
    Column("taken", BigInteger, nullable=False),
    Column("low_at", Integer),
    Column("rate_limit", Integer, nullable=False),
    Column("rate_clear_at", Time, nullable=False),
    Column("bulk_rate_clear_at", Time, nullable=False),
    Column("stop_count", Integer, nullable=False),
)

grants = Table(
    "grants",
    metadata,
    Column("id", Id, primary_key=True),
    Column("account_id", Id, nullable=False),
    Column("amount", Integer, nullable=False),
    Column("reference", Text, nullable=False),
    Column("refused", Boolean, nullable=False),
    Column("created_at", Time, nullable=False),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Id, primary_key=True),
    Column("account_id", Id, nullable=False),
    Column("name", Text, nullable=False),
    Column("scope", Text, nullable=False),
    Column("secret_sha256", LargeBinary, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("expires_at", Time),
    Column("domains", ARRAY(Text), nullable=False),
    Column("hint", Text, nullable=False),
    Column("last_used_at", Time),
    Column("created_by", Text, nullable=False),
)

revoked_keys = Table(
    "revoked_keys",
    metadata,
    Column("id", Id, primary_key=True),
    Column("account_id", Id, nullable=False),
    Column("name", Text, nullable=False),
    Column("scope", Text, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("revoked_at", Time, nullable=False),
    Column("leaked_at", Time),
    Column("tracing", Boolean, nullable=False),
)

members = Table(
    "members",
    metadata,
    Column("id", Id, primary_key=True),
    Column("account_id", Id, nullable=False),
    Column("email", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("last_signed_in_at", Time),
)

operators = Table(
    "operators",
    metadata,
    Column("id", Id, primary_key=True),
    Column("email", Text, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("last_signed_in_at", Time),
)

admin_keys = Table(
    "admin_keys",
    metadata,
    Column("id", Id, primary_key=True),
    Column("name", Text, nullable=False),
    Column("secret_sha256", LargeBinary, nullable=False),
    Column("hint", Text, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("revoked_at", Time),
)

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("secret_sha256", LargeBinary, primary_key=True),
    Column("member_id", Id),
    Column("operator_id", Id),
    Column("expires_at", Time, nullable=False),
)

audit_entries = Table(
    "audit_entries",
    metadata,
    Column("id", Id, primary_key=True),
    Column("time", Time, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("actor", "actor_type", "actor_name", "action", "target")),
    *(Column(name, Text, nullable=False) for name in ("detail", "ip", "outcome")),
    Column("count", Integer, nullable=False),
    Column("counted_hour", Time),
)

audit_accounts = Table(
    "audit_accounts",
    metadata,
    Column("account_id", Id, primary_key=True),
    Column("entry_id", Id, primary_key=True),
)

domains = Table(
    "domains",
    metadata,
    Column("id", Id, primary_key=True),
    Column("account_id", Id, nullable=False),
    Column("name", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("trusted", Boolean, nullable=False),
    Column("token", Text, nullable=False),
    Column("selector", Text, nullable=False),
    Column("public_key", Text, nullable=False),
    Column("sealed_private_key", LargeBinary, nullable=False),
    Column("found", ARRAY(Text), nullable=False),
    Column("created_at", Time, nullable=False),
    Column("checked_at", Time),
    Column("recheck_started_at", Time, nullable=False),
    Column("subdomains", Boolean, nullable=False),
    Column("problems", JSONB, nullable=False),
    Column("next_selector", Text),
    Column("next_public_key", Text),
    Column("sealed_next_private_key", LargeBinary),
    Column("previous_selector", Text),
    Column("rotated_at", Time),
)


domain_shares = Table(
    "domain_shares",
    metadata,
    Column("id", Id, primary_key=True),
    Column("domain_id", Id, nullable=False),
    Column("account_id", Id, nullable=False),
    Column("created_at", Time, nullable=False),
)


providers = Table(
    "providers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("dispatcher", Text, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("kind", Text, nullable=False),
    Column("is_default", Boolean, nullable=False),
    Column("state", Text, nullable=False),
    Column("last_error", Text, nullable=False),
    Column("last_error_at", Time),
    Column("reported_at", Time, nullable=False),
    Column("gets_dkim_keys", Boolean, nullable=False),
)

streams = Table(
    "streams",
    metadata,
    Column("id", Id, nullable=False),
    Column("account_id", Id, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("viewable", Boolean, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("title", Text, nullable=False),
    Column("paused", Boolean, nullable=False),
    Column("paused_at", Time),
    Column("track_opens", Boolean, nullable=False),
    Column("track_clicks", Boolean, nullable=False),
)

templates = Table(
    "templates",
    metadata,
    Column("id", Id, primary_key=True),
    Column("account_id", Id, nullable=False),
    Column("name", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("preview_variables", JSONB),
)

template_versions = Table(
    "template_versions",
    metadata,
    Column("template_id", Id, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("layout", Text, nullable=False),
    Column("sources", JSONB, nullable=False),
    Column("size_bytes", Integer, nullable=False),
    Column("created_at", Time, nullable=False),
)

submissions = Table(
    "submissions",
    metadata,
    Column("id", Id, primary_key=True),
    Column("account_id", Id, nullable=False),
    Column("key_space", Text, nullable=False),
    Column("key_sha256", LargeBinary, nullable=False),
    Column("fingerprint", LargeBinary, nullable=False),
    Column("before_0_2", Boolean, nullable=False),
    Column("job_ids", ARRAY(Id), nullable=False),
    Column("created_at", Time, nullable=False),
)

emails = Table(
    "emails",
    metadata,
    Column("id", Id, primary_key=True),
    Column("job_ids", ARRAY(Id), nullable=False),
    Column("sender", Text, nullable=False),
    Column("domain", Text, nullable=False),
    Column("envelope_sender", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("message_id", Text, nullable=False),
    Column("idempotency_key", Text, nullable=False),
    Column("tags", JSONB, nullable=False),
    Column("request_id", Text, nullable=False),
    Column("scheduled_at", Time),
    Column("to_count", SmallInteger),
    Column("redated_to", Time),
    Column("viewable", Boolean, nullable=False),
    Column("template", Text, nullable=False),
    Column("template_version", Integer, nullable=False),
    Column("resend_of", Id),
)

erased_emails = Table(
    "erased_emails",
    metadata,
    Column("email_id", Id, primary_key=True),
    Column("erased_at", Time, nullable=False),
    Column("stage", Text, nullable=False),
)

bodies = Table(
    "bodies",
    metadata,
    Column("email_id", Id, primary_key=True),
    Column("content", LargeBinary, nullable=False),
    Column("sealed_key", LargeBinary),  # null if release 0.1.0 stored it, in the clear
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("email_id", Id, nullable=False),
    Column("account_id", Id, nullable=False),
    Column("recipient", Text, nullable=False),
    Column("recipient_key", Text, nullable=False),
    Column("size_bytes", Integer, nullable=False),
    Column("status", Text, nullable=False),
    Column("delivery_status", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("spared_attempts", Integer, nullable=False),
    Column("unclear_refusals", Integer, nullable=False),
    Column("first_unclear_at", Time),
    Column("waits_for", ARRAY(Text)),
    Column("sequence", Integer, nullable=False),
    Column("error_code", Text, nullable=False),
    Column("error_message", Text, nullable=False),
    Column("accepted_late", Boolean, nullable=False),
    Column("lease_token", Id),
    Column("lease_expires_at", Time),
    Column("next_attempt_at", Time),
    Column("expires_at", Time),
    Column("created_at", Time, nullable=False),
    Column("updated_at", Time, nullable=False),
    Column("ended_at", Time),
    Column("unsubscribed", Boolean, nullable=False),
    Column("stream", Text, nullable=False),
    Column("api_key_id", Id),
    Column("stops_before", Integer, nullable=False),
    Column("error_cause", Text),
    Column("opened_at", Time),
    Column("clicked_at", Time),
)

job_events = Table(
    "job_events",
    metadata,
    Column("job_id", Id, primary_key=True),
    Column("sequence", Integer, primary_key=True),
    Column("id", Id, nullable=False),
    Column("type", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("delivery_status", Text, nullable=False),
    Column("error_code", Text, nullable=False),
    Column("error_message", Text, nullable=False),
    Column("provider", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Column("time", Time, nullable=False),
)

email_tags = Table(
    "email_tags",
    metadata,
    Column("tag_key", BigInteger, primary_key=True),
    Column("last_job_id", Id, primary_key=True),
    Column("account_id", Id, nullable=False),
    Column("email_id", Id, nullable=False),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", BigInteger, primary_key=True),
    Column("event_count", Integer, nullable=False),
    Column("events", ARRAY(LargeBinary), nullable=False),
    Column("created_at", Time, nullable=False),
    Column("account_id", Id, nullable=False),
)

stops = Table(
    "stops",
    metadata,
    Column("account_id", Id, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("reason", Text, nullable=False),
    Column("domain", Text),
    Column("in_flight", ARRAY(Id), nullable=False),
)

lanes = Table(
    "lanes",
    metadata,
    Column("account_id", Id, primary_key=True),
    Column("stream", Text, primary_key=True),
    Column("due_at", Time),
    Column("backed_off_until", Time, nullable=False),
    Column("served_at", Time, nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("bulk", Boolean, nullable=False),
)

lane_wakeups = Table(
    "lane_wakeups",
    metadata,
    Column("id", BigInteger, primary_key=True),
    Column("account_id", Id, nullable=False),
    Column("stream", Text, nullable=False),
    Column("due_at", Time, nullable=False),
)

FIGURES = (
    "accepted",
    "failed",
    "delivered",
    "soft_bounced",
    "bounced",
    "complained",
    "unsubscribed",
    "opened",
    "clicked",
    "refused",
)

daily_figures = Table(
    "daily_figures",
    metadata,
    Column("account_id", Id, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("stream", Text, primary_key=True),
    Column("template", Text, primary_key=True),
    *(Column(name, BigInteger, nullable=False) for name in FIGURES),
)

figure_changes = Table(
    "figure_changes",
    metadata,
    Column("id", BigInteger, primary_key=True),
    Column("account_id", Id, nullable=False),
    Column("stream", Text, nullable=False),
    Column("template", Text, nullable=False),
    Column("ended_at", Time, nullable=False),
    *(Column(name, BigInteger, nullable=False) for name in (*FIGURES, "real_sent", "real_bounced", "real_complained")),
)

recent_outcomes = Table(
    "recent_outcomes",
    metadata,
    Column("account_id", Id, primary_key=True),
    Column("since", Time, primary_key=True),
    *(Column(name, BigInteger, nullable=False) for name in ("jobs", "bounced", "complained")),
)

set_aside_events = declare_table(metadata)

account_outbox = Table(
    "account_outbox",
    metadata,
    Column("id", BigInteger, primary_key=True),
    Column("account_id", Id, nullable=False),
    Column("events", ARRAY(LargeBinary), nullable=False),
)
