"""What a job remembers of its providers' refusals."""

from sendy_common.migrations import run_sql_beside

revision = "0016"
down_revision = "0015"
needs_stop = True


def upgrade() -> None:
    run_sql_beside(__file__)
