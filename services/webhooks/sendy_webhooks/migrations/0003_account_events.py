"""Deliveries of account events, erased jobs, and secrets from before the last rotation."""

from sendy_common.migrations import create_index_concurrently, run_sql_beside

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    run_sql_beside(__file__)
    create_index_concurrently("deliveries_by_job", "deliveries (job_id)")
