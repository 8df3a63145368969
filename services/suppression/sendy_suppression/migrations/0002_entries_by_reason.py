"""Lists the entries of a rare reason without reading the rest."""

from sendy_common.migrations import create_index_concurrently

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    create_index_concurrently("entries_by_reason", "entries (account_id, reason, id)")
