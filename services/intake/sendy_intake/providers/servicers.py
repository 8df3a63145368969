"""The gRPC methods that take dispatchers' reports and show them to the operator."""

from collections import defaultdict

from sendy.intake.v1 import providers_pb2 as pb
from sendy_common.db.database import Database, Row
from sendy_common.errors import bad_field
from sendy_common.fields import moment, storable, timestamp
from sendy_common.rpc.auth import Caller
from sendy_intake.providers import store

_WORST_FIRST = ("down", "refusing", "up")


class Providers:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def list_providers(self, request: pb.ListProvidersRequest, _: Caller) -> pb.ProviderList:
        by_name = defaultdict(list)
        for row in await store.list_latest(self._db):
            by_name[row["name"]].append(row)
        return pb.ProviderList(data=[_merged(rows) for rows in by_name.values()])

    async def report_providers(self, request: pb.ReportProvidersRequest, _: Caller) -> pb.ReportProvidersResponse:
        if not request.providers:
            raise bad_field("providers", "is required.")
        rows = [_row(position, provider) for position, provider in enumerate(request.providers)]
        await store.replace(self._db, request.dispatcher, rows)
        keys = await store.sample_keys(self._db) if request.wants_sample_keys else []
        return pb.ReportProvidersResponse(sample_keys=keys)


def _row(position: int, provider: pb.Provider) -> Row:
    has_error = provider.HasField("last_error_at")
    return {
        "name": provider.name,
        "position": position,
        "kind": provider.kind,
        "is_default": provider.default,
        "gets_dkim_keys": provider.gets_dkim_keys,
        "state": provider.state,
        "last_error": storable(provider.last_error),
        "last_error_at": moment("last_error_at", provider.last_error_at) if has_error else None,
    }


def _merged(rows: list[Row]) -> pb.Provider:
    """One provider, from what each dispatcher says of it."""
    latest = max(rows, key=lambda row: row["reported_at"])
    troubled = max((row for row in rows if row["last_error_at"]), key=lambda row: row["last_error_at"], default=latest)
    states = {row["state"] for row in rows if row["is_fresh"]}
    return pb.Provider(
        name=latest["name"],
        kind=latest["kind"],
        default=latest["is_default"],
        gets_dkim_keys=latest["gets_dkim_keys"],
        state=next((state for state in _WORST_FIRST if state in states), "unknown"),
        last_error=troubled["last_error"],
        last_error_at=timestamp(troubled["last_error_at"]),
        reported_at=timestamp(latest["reported_at"]),
    )
