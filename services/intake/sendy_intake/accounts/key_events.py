"""The account events about API keys."""

from collections.abc import Iterable
from operator import itemgetter

from sendy_common.db.database import Queries, Row
from sendy_common.rpc.auth import Caller
from sendy_intake import account_events


async def record_creation(tx: Queries, key: Row, by: Caller) -> None:
    await account_events.record(tx, "api_key.created", by.account_id, by, **_facts(key))


async def record_revocations(
    tx: Queries, account_id: str, keys: Iterable[Row], by: Caller | None, *, leaked: bool = False
) -> None:
    facts = [_facts(key) | {"leaked": leaked} for key in sorted(keys, key=itemgetter("id"))]
    await account_events.record_each(tx, "api_key.revoked", account_id, by, facts)


def _facts(key: Row) -> Row:
    return {"api_key_id": key["id"], "api_key_name": key["name"], "scope": key["scope"]}
