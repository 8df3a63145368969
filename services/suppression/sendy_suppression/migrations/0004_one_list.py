"""Entries for the whole account and for one stream share a table."""

from sendy_common.migrations import run_sql_beside

revision = "0004"
down_revision = "0003"
needs_stop = True


def upgrade() -> None:
    run_sql_beside(__file__)
