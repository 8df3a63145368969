"""Changes an endpoint's secret. Each earlier one goes on signing for a day from when it was replaced."""

from datetime import timedelta

from sendy_common.db.database import Queries, Row
from sendy_common.errors import SendyError, not_found
from sendy_common.secrets.sealing import Sealer, opens
from sendy_webhooks.endpoints import secret_store

OVERLAP = timedelta(hours=24)
# Each adds a signature to every post.
MAX_EARLIER_SECRETS = 5


async def rotate(tx: Queries, sealer: Sealer, account_id: str, endpoint_id: str, secret: str) -> list[str]:
    """Returns warnings. Rotating to the current secret changes nothing, so a request can be repeated."""
    endpoint = await secret_store.lock(tx, account_id, endpoint_id)
    if endpoint is None:
        raise not_found("webhook")
    if _is_secret(sealer, endpoint, secret):
        return []
    earlier = await secret_store.list_earlier(tx, endpoint_id)
    if any(_is_secret(sealer, each, secret) for each in earlier):
        raise SendyError("already_exists", "This request made a secret that has since been replaced. Send a new one.")
    dropped = [each["id"] for each in earlier[MAX_EARLIER_SECRETS - 1 :]]
    await secret_store.drop(tx, dropped)
    await secret_store.replace(tx, endpoint_id, endpoint["sealed_secret"], sealer.encrypt(secret.encode()), OVERLAP)
    return [
        f"Only {MAX_EARLIER_SECRETS} earlier secrets sign. The oldest stops now, before its 24 hours are over."
        for _ in dropped[:1]
    ]


def _is_secret(sealer: Sealer, row: Row, secret: str) -> bool:
    return opens(sealer, row["sealed_secret"]) and sealer.decrypt(row["sealed_secret"]) == secret.encode()
