"""Resends, paused streams, and a stop for jobs that were canceled in mid-attempt."""

from sendy_common.migrations import run_sql_beside

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    run_sql_beside(__file__)
