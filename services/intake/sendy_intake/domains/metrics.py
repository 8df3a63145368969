"""What intake measures of domains."""

from prometheus_client import Counter, Gauge

from sendy_common.db.database import Queries
from sendy_intake.domains import shares_store, store

DOMAINS = Gauge("sendy_domains", "Sender domains.", ["status"])
SHARES = Gauge("sendy_domain_shares", "Shares that let an account send from another's domain.")
NEXT_KEYS = Gauge("sendy_next_dkim_keys", "DKIM keys that wait for their records to be found.")
ROTATIONS = Counter("sendy_dkim_rotations", "Next DKIM keys that took over.")


async def measure(db: Queries) -> None:
    counts = await store.count_by_status(db)
    for status in ("pending", "verified", "unverified", "transferred"):
        DOMAINS.labels(status).set(counts.get(status, 0))
    SHARES.set(await shares_store.count(db))
    NEXT_KEYS.set(await store.count_next_keys(db))
