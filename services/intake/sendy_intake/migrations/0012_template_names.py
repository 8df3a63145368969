"""The template that each email was written from, and the name by which recipients know a stream."""

from sendy_common.migrations import run_sql_beside

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    run_sql_beside(__file__)
