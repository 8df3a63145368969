"""What several pages look up beside their own subject."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

import grpc

from sendy.common.v1.types_pb2 import IdRequest, PageRequest
from sendy.intake.v1.admin_pb2 import AccountPageRequest
from sendy.intake.v1.domains_pb2 import Domain, DomainShare, ListAccountDomainSharesRequest
from sendy_common.errors import SendyError, is_outage
from sendy_common.fields import MAX_PAGE_SIZE
from sendy_console.parts.paging import all_pages
from sendy_console.web.context import Context

Found = TypeVar("Found")

MAX_PAGES_SEARCHED = 10


async def if_available(lookup: Awaitable[Found]) -> Found | None:
    """For what a page can do without while its service is down."""
    try:
        return await lookup
    except SendyError as error:
        if not is_outage(error):
            raise
        return None


async def first(
    ctx: Context, lister: "grpc.aio.UnaryUnaryMultiCallable[PageRequest, Any]", is_wanted: Callable[[Any], bool]
) -> Any:
    """For what the API lists but does not look up. None if it is not among the first pages."""
    wanted = PageRequest(limit=MAX_PAGE_SIZE)
    for _ in range(MAX_PAGES_SEARCHED):
        page = await ctx.call(lister, wanted)
        if (found := next(filter(is_wanted, page.data), None)) or not page.next_cursor:
            return found
        wanted.cursor = page.next_cursor
    return None


async def account_names(ctx: Context, account_ids: Iterable[str]) -> dict[str, str]:
    """For the operator. Closed accounts are left out."""
    lookups = (ctx.find(ctx.api.accounts.GetAccount, IdRequest(id=each)) for each in set(account_ids))
    return {account.id: account.name for account in await asyncio.gather(*lookups) if account}


async def usable_domains(ctx: Context) -> list[Domain | DomainShare]:
    """Those that the account may send from: its own, then those that are shared with it."""
    if ctx.site.for_operator:
        wanted = AccountPageRequest(account_id=ctx.id, limit=MAX_PAGE_SIZE)
        domains = all_pages(ctx, ctx.api.all_domains.ListAccountDomains, wanted)
        wanted_shares = ListAccountDomainSharesRequest(account_id=ctx.id, limit=MAX_PAGE_SIZE)
        shares = all_pages(ctx, ctx.api.shares.ListAccountDomainShares, wanted_shares)
    else:
        domains = all_pages(ctx, ctx.api.domains.ListDomains, PageRequest(limit=MAX_PAGE_SIZE))
        shares = all_pages(ctx, ctx.api.own_shares.ListDomainShares, PageRequest(limit=MAX_PAGE_SIZE))
    known: list[Domain | DomainShare] = [each async for page in domains for each in page.data]
    known += [each async for page in shares for each in page.data]
    return [each for each in known if each.status == "verified"]


async def stream_names(ctx: Context) -> list[str]:
    streams = await ctx.call(ctx.api.streams.ListStreams, PageRequest(limit=MAX_PAGE_SIZE))
    return sorted(stream.name for stream in streams.data)
