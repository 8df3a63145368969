"""People, their sign-ins, the audit log, and each account's retention."""

from sendy_common.migrations import run_sql_beside

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    run_sql_beside(__file__)
