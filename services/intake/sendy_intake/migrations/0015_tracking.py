"""Opens and clicks, and figures for each template."""

from sendy_common.migrations import run_sql_beside

revision = "0015"
down_revision = "0014"
needs_stop = True


def upgrade() -> None:
    run_sql_beside(__file__)
