"""Subdomains, shares, and a domain's next DKIM key."""

from sendy_common.migrations import run_sql_beside

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    run_sql_beside(__file__)
