"""One HTTP post, to an address that has been checked."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from ipaddress import ip_address
from typing import NamedTuple

import dns.asyncresolver
import dns.exception
import dns.resolver
import httpx

from sendy_common.fields import storable
from sendy_common.runtime.settings import split_host_port
from sendy_webhooks.endpoints.destinations import NOT_PUBLIC, Address, Networks, fixed_addresses, may_reach

# The reply's body is read only so that the connection can be used again.
MAX_REPLY_BYTES = 64 * 1024
REPLY_BODY_SECONDS = 1
CONNECT_SECONDS = 5


class Reply(NamedTuple):
    status: int = 0
    error: str = ""
    retry_after_seconds: int = 0


class Unreachable(Exception):
    """Its text is for the endpoint's owner."""


class Poster:
    def __init__(self, allowed: Networks, dns_server: str | None, timeout_seconds: float) -> None:
        self.timeout_seconds = timeout_seconds
        self._allowed = allowed
        self._tls = httpx.create_ssl_context()
        self._dns_server = dns_server

    @cached_property
    def _resolver(self) -> dns.asyncresolver.Resolver:
        """Not getaddrinfo: that runs on a few threads, which one slow name server could occupy.

        Made on first use, so that the service starts on a machine with no name server.
        """
        resolver = dns.asyncresolver.Resolver(configure=self._dns_server is None)
        resolver.cache = dns.resolver.LRUCache(10_000)
        if self._dns_server:
            host, resolver.port = split_host_port(self._dns_server)
            resolver.nameservers = [host]
        return resolver

    def connections(self) -> httpx.AsyncHTTPTransport:
        """For one endpoint only, since it pools by address and a certificate is checked for one name.

        Unlike a client, a bare transport follows no redirect, keeps no cookie and takes no proxy.
        """
        return httpx.AsyncHTTPTransport(verify=self._tls)

    async def post(
        self, connections: httpx.AsyncHTTPTransport, url: str, headers: dict[str, str], body: bytes
    ) -> Reply:
        try:
            async with asyncio.timeout(self.timeout_seconds):
                response = await self._send(connections, httpx.URL(url), headers, body)
        except TimeoutError:
            return Reply(error=f"No reply within {self.timeout_seconds:g} s.")
        except Unreachable as error:
            return Reply(error=storable(str(error), 300))
        except httpx.TransportError as error:
            return Reply(error=f"The connection ended without an HTTP reply ({type(error).__name__}).")
        await _discard_body(response)
        return _reply(response)

    async def _send(
        self, connections: httpx.AsyncHTTPTransport, url: httpx.URL, headers: dict[str, str], body: bytes
    ) -> httpx.Response:
        host = url.raw_host.decode()
        problem = f"{host} {NOT_PUBLIC}"
        for address in fixed_addresses(host) or await self._look_up(host):
            if not may_reach(address, self._allowed):
                continue
            # The request names the checked address itself, so no second look-up can swap in another.
            request = httpx.Request(
                "POST",
                url.copy_with(host=str(address)),
                headers={"host": url.netloc.decode(), **headers},
                content=body,
                extensions={"sni_hostname": host.rstrip("."), "timeout": {"connect": CONNECT_SECONDS}},
            )
            try:
                return await connections.handle_async_request(request)
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                problem = f"Could not connect to {host}: {str(error) or 'no answer'}"
        raise Unreachable(problem)

    async def _look_up(self, host: str) -> list[Address]:
        try:
            answers = await self._resolver.resolve_name(host, search=True)
        except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
            raise Unreachable(f"{host} has no address in DNS.") from None
        except dns.exception.DNSException:
            raise Unreachable(f"DNS gave no answer for {host}.") from None
        return sorted(map(ip_address, answers.addresses()), key=lambda address: address.version)


async def _discard_body(response: httpx.Response) -> None:
    try:
        with suppress(TimeoutError, httpx.TransportError):
            async with asyncio.timeout(REPLY_BODY_SECONDS):
                async for _ in response.aiter_raw():
                    if response.num_bytes_downloaded > MAX_REPLY_BYTES:
                        break
    finally:
        await response.aclose()


def _reply(response: httpx.Response) -> Reply:
    if response.is_success:
        return Reply(response.status_code)
    advice = " Redirects are not followed." if response.is_redirect else ""
    wait_seconds = _seconds_to_wait(response.headers.get("retry-after", ""))
    return Reply(response.status_code, f"The endpoint answered {response.status_code}.{advice}", wait_seconds)


def _seconds_to_wait(retry_after: str) -> int:
    """The header holds seconds or a date (RFC 9110 section 10.2.3)."""
    if retry_after.isdecimal():
        return int(retry_after[:9])
    try:
        date = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return 0
    return max(0, round((date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds()))
