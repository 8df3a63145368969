"""Daily figures, recent bounce rates, and account events."""

from alembic import op

from sendy_common.migrations import run_sql, run_sql_beside

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    run_sql_beside(__file__)
    # The trigger covers every change from here on. The count comes after a commit, so that it holds up nobody.
    with op.get_context().autocommit_block():
        run_sql("SELECT recount_figures()")
