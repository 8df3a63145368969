"""Counts the jobs whose address a relay refused, and notes when a stream was paused."""

from sendy_common.migrations import run_sql_beside

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    run_sql_beside(__file__)
