"""Keeps events that are set aside, and finds holds by account."""

from sendy_common.migrations import create_index_concurrently, run_sql_beside

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    run_sql_beside(__file__)
    create_index_concurrently("holds_by_account", "holds (account_id, state)")
