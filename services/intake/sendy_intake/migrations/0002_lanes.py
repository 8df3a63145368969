"""Lanes, routes, and what dispatchers say of their providers."""

from sendy_common.migrations import create_index_concurrently, run_sql, run_sql_beside

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    run_sql_beside(__file__)
    create_index_concurrently(
        "jobs_by_lane", "jobs (account_id, stream, next_attempt_at) WHERE next_attempt_at IS NOT NULL"
    )
    # The triggers cover every job that is queued from here on.
    run_sql(
        """
        INSERT INTO lane_wakeups (account_id, stream, due_at)
        SELECT account_id, stream, min(next_attempt_at) FROM jobs WHERE status = 'queued' GROUP BY 1, 2
        """
    )
