"""Checks the names in an account's route."""

from collections.abc import Iterable

from sendy_common.db.database import Queries
from sendy_common.errors import bad_field, unavailable
from sendy_common.fields import quoted
from sendy_intake.providers import store


async def check_names(db: Queries, field: str, names: Iterable[str]) -> list[str]:
    """Returns them without repeats."""
    route = list(dict.fromkeys(names))
    if not route:
        return route
    known = dict.fromkeys(row["name"] for row in await store.list_latest(db))
    if not known:
        raise unavailable("No dispatcher has reported its providers yet")
    for name in route:
        if name not in known:
            raise bad_field(field, f"names {quoted(name)}, which is no provider. Use {' or '.join(known)}.")
    return route
