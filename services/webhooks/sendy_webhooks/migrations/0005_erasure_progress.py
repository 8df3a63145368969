"""Jobs that lost all but their recipient, and how far intake's erasures have been followed."""

from sendy_common.migrations import run_sql_beside

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    run_sql_beside(__file__)
