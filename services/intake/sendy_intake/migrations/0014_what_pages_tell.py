"""When a pause began, which DKIM key was replaced, and a template's preview variables."""

from sendy_common.migrations import run_sql_beside

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    run_sql_beside(__file__)
