"""Intake keeps the balances, so that a submission is one transaction."""

from sendy_common.migrations import run_sql_beside

revision = "0011"
down_revision = "0010"
needs_stop = True


def upgrade() -> None:
    run_sql_beside(__file__)
