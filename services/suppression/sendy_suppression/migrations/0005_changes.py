"""Every change to the lists waits in `changes` until it has been published."""

from sendy_common.migrations import run_sql_beside

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    run_sql_beside(__file__)
