"""Streams, and a rate limit that is counted apart for bulk mail."""

from sendy_common.migrations import run_sql_beside

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    run_sql_beside(__file__)
