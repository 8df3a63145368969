"""Which emails were erased, which may be read back, and which keys an earlier release stored."""

from sendy_common.migrations import run_sql_beside

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    run_sql_beside(__file__)
