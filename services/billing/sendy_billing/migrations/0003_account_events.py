"""Account events, the levels that warn of low credits, and usage by day."""

from sendy_common.migrations import create_index_concurrently, run_sql_beside

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    run_sql_beside(__file__)
    create_index_concurrently("daily_usage_by_day", "daily_usage (day DESC, account_id)")
