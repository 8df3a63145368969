"""The stream and the key that a job came by, as filters."""

from sendy_common.migrations import run_sql_beside

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    run_sql_beside(__file__)
