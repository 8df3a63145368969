"""Deletes the reservations that no Reserve or Cancel can need any more."""

from datetime import UTC, datetime

from sendy_billing import store
from sendy_billing.ledger import RESERVE_WITHIN
from sendy_common.db.database import Database
from sendy_common.fields import LOWEST_ID, first_id_at

# Far longer than a Reserve may be late, so that replicas' clocks need not agree.
KEEP_FOR = 2 * RESERVE_WITHIN
BATCH_ROWS = 2000


async def prune(db: Database) -> None:
    """Walks the old ones once, so that those which stay are not read again for each batch."""
    after, before = LOWEST_ID, first_id_at(datetime.now(UTC) - KEEP_FOR)
    while ids := await store.list_reservation_ids(db, after, before, BATCH_ROWS):
        await store.delete_spent_reservations(db, ids[0], ids[-1])
        after = ids[-1]
