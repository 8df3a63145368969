"""The audit log, of one account or of all, and as a CSV file."""

from collections.abc import AsyncIterator
from datetime import UTC, date, datetime, time

import grpc
from google.protobuf.timestamp_pb2 import Timestamp
from starlette.responses import Response

from sendy.common.v1.options_pb2 import AUDIENCE_ACCOUNT, AUDIENCE_OPERATOR
from sendy.intake.v1.audit_log_pb2 import AuditEntry, AuditEntryList, ListAuditEntriesRequest
from sendy_common.errors import SendyError, invalid
from sendy_common.fields import MAX_PAGE_SIZE, quoted, timestamp
from sendy_common.rpc import api
from sendy_console.parts.lookups import account_names
from sendy_console.parts.paging import all_pages
from sendy_console.web.context import Context, Page
from sendy_console.web.downloads import Rows, csv_download

FILTERS = ("actor", "action", "first_day", "last_day", "account")
COLUMNS = ("actor", "actor_type", "actor_name", "action", "target", "detail", "ip", "outcome", "count")
MAX_ACCOUNTS_NAMED = 3

_METHODS = [method for service in api.services(AUDIENCE_ACCOUNT, AUDIENCE_OPERATOR) for method in service.methods]
ACTIONS = sorted({"SignIn", "SignOut", *(method.name for method in _METHODS if api.is_audited(method))})


async def show(ctx: Context) -> Response:
    try:
        entries = await ctx.call(_lister(ctx), _wanted(ctx, cursor=ctx.query("cursor")))
    except SendyError as error:
        if error.name != "invalid_request":
            raise
        ctx.error, entries = error, AuditEntryList()
    named = (each for entry in entries.data for each in entry.account_ids[:MAX_ACCOUNTS_NAMED])
    return ctx.render(
        "audit_log.html",
        entries=entries,
        actions=ACTIONS,
        filters={name: ctx.query(name) for name in FILTERS if ctx.query(name)},
        names=await account_names(ctx, named) if ctx.site.for_operator else {},
        most_named=MAX_ACCOUNTS_NAMED,
    )


async def export(ctx: Context) -> Response:
    async def rows() -> AsyncIterator[Rows]:
        async for page in all_pages(ctx, _lister(ctx), _wanted(ctx, limit=MAX_PAGE_SIZE)):
            yield map(_row, page.data)

    return await csv_download("audit-log.csv", ("time", *COLUMNS, "account_ids"), rows())


def _row(entry: AuditEntry) -> list[str | int]:
    return [entry.time.ToJsonString(), *(getattr(entry, name) for name in COLUMNS), " ".join(entry.account_ids)]


def _lister(ctx: Context) -> "grpc.aio.UnaryUnaryMultiCallable[ListAuditEntriesRequest, AuditEntryList]":
    return ctx.api.whole_audit_log.ListAllAuditEntries if ctx.site.for_operator else ctx.api.audit_log.ListAuditEntries


def _wanted(ctx: Context, cursor: str = "", limit: int = 0) -> ListAuditEntriesRequest:
    return ListAuditEntriesRequest(
        actor=ctx.query("actor"),
        action=ctx.query("action"),
        after=_on_day(ctx.query("first_day"), time.min),
        before=_on_day(ctx.query("last_day"), time.max),
        account_id=ctx.query("account"),
        cursor=cursor,
        limit=limit,
    )


def _on_day(day: str, at: time) -> Timestamp | None:
    try:
        return timestamp(datetime.combine(date.fromisoformat(day), at, UTC)) if day else None
    except ValueError:
        raise invalid(f"A day must be written as YYYY-MM-DD, not {quoted(day)}.") from None


PAGES = (Page("/audit-log", show, menu="Audit log"), Page("/audit-log/export", export, download_from="/audit-log"))
