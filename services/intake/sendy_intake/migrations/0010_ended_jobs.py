"""Lets the reconciler find the jobs that have just ended."""

from sendy_common.migrations import create_index_concurrently

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    create_index_concurrently("jobs_ended", "jobs (ended_at, id) WHERE ended_at IS NOT NULL")
