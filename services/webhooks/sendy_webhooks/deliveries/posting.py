"""One HTTP post, to an address that has been checked."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache, partial
from typing import Any, NamedTuple, Self

import aiohttp
import httpx
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError
from yarl import URL

from sendy_common.fields import storable
from sendy_webhooks.deliveries.resolving import CheckingResolver, Unreachable
from sendy_webhooks.endpoints.destinations import Networks

MAX_REPLY_BYTES = 64 * 1024  # with its headers
REPLY_BODY_SECONDS = 1
CONNECT_SECONDS = 5
IDLE_CONNECTION_SECONDS = 2


class Reply(NamedTuple):
    status: int = 0
    error: str = ""
    retry_after_seconds: int = 0


class _BoundedReplies(ResponseHandler):
    """Hangs up on a reply that is too long. aiohttp alone keeps all that an endpoint sends, even between posts."""

    _bytes_left = MAX_REPLY_BYTES

    def set_response_params(self, **params: Any) -> None:
        """Called at the start of each post."""
        self._bytes_left = MAX_REPLY_BYTES
        super().set_response_params(**params)

    def data_received(self, data: bytes) -> None:
        taken = data[: self._bytes_left]
        self._bytes_left -= len(taken)
        super().data_received(taken)
        if not self._bytes_left and self.transport:
            self.transport.abort()


class Poster:
    def __init__(self, allowed: Networks, dns_server: str | None, timeout_seconds: float) -> None:
        self.timeout_seconds = timeout_seconds
        self._resolver = CheckingResolver(allowed, dns_server)
        connector = aiohttp.TCPConnector(
            resolver=self._resolver,
            use_dns_cache=False,  # the resolver has one that heeds each record's lifetime
            ssl=httpx.create_ssl_context(),  # Mozilla's CA list, or SSL_CERT_FILE
            limit=0,  # the worker decides how many posts are open
            keepalive_timeout=IDLE_CONNECTION_SECONDS,
        )
        # aiohttp has no public way to choose the protocol.
        connector._factory = partial(_BoundedReplies, loop=asyncio.get_running_loop())  # type: ignore[assignment]
        self._session = aiohttp.ClientSession(
            connector=connector,
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            trust_env=False,  # no proxy
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("accept-encoding",),
            max_field_size=MAX_REPLY_BYTES,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def post(self, url: str, headers: dict[str, str], body: bytes) -> Reply:
        target = _parsed(url)
        host = target.raw_host or ""
        try:
            self._resolver.check_literal(host)
            async with asyncio.timeout(self.timeout_seconds):
                response = await self._session.post(target, headers=headers, data=body, allow_redirects=False)
        except Unreachable as error:
            return Reply(error=storable(str(error), 300))
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = str(error.__cause__ or "") or "no answer"
            return Reply(error=storable(f"Could not connect to {host}: {cause}", 300))
        except TimeoutError:
            return Reply(error=f"No reply within {self.timeout_seconds:g} s.")
        except aiohttp.ClientError as error:
            return Reply(error=f"The connection ended without an HTTP reply ({type(error).__name__}).")
        async with response:
            await _discard_body(response)
        return _reply(response)


@lru_cache(maxsize=1000)
def _parsed(url: str) -> URL:
    """Read by the parser that checked it. yarl's own would also rewrite escapes, which breaks a signed query."""
    return URL(str(httpx.URL(url)), encoded=True)


async def _discard_body(response: aiohttp.ClientResponse) -> None:
    """It is read only so that the connection can be used again."""
    with suppress(TimeoutError, aiohttp.ClientError, HttpProcessingError):
        async with asyncio.timeout(REPLY_BODY_SECONDS):
            await response.read()


def _reply(response: aiohttp.ClientResponse) -> Reply:
    if 200 <= response.status < 300:
        return Reply(response.status)
    advice = " Redirects are not followed." if 300 <= response.status < 400 else ""
    wait_seconds = _seconds_to_wait(response.headers.get("retry-after", ""))
    return Reply(response.status, f"The endpoint answered {response.status}.{advice}", wait_seconds)


def _seconds_to_wait(retry_after: str) -> int:
    """The header holds seconds or a date (RFC 9110 section 10.2.3)."""
    if retry_after.isdecimal():
        return int(retry_after[:9])
    try:
        date = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return 0
    return max(0, round((date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds()))
