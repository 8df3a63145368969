"""Gives each new body a key of its own. Those stored earlier have none, and stay as they are."""

from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.execute("ALTER TABLE bodies ADD IF NOT EXISTS sealed_key bytea")
