"""Reads a whole list from the API."""

from collections.abc import AsyncIterator
from typing import Any, Protocol, TypeVar

import grpc

from sendy_console.web.context import Context


class Listing(Protocol):
    next_cursor: str


Reply = TypeVar("Reply", bound=Listing)


async def all_pages(
    ctx: Context, method: "grpc.aio.UnaryUnaryMultiCallable[Any, Reply]", request: Any
) -> AsyncIterator[Reply]:
    while True:
        page = await ctx.call(method, request)
        yield page
        if not page.next_cursor:
            return
        request.cursor = page.next_cursor
