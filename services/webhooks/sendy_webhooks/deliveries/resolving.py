"""Finds the addresses of an endpoint that Sendy may connect to."""

import socket
from functools import cached_property
from ipaddress import ip_address

import dns.asyncresolver
import dns.exception
import dns.resolver
from aiohttp.abc import AbstractResolver, ResolveResult

from sendy_common.runtime.settings import split_host_port
from sendy_webhooks.endpoints.destinations import NOT_PUBLIC, Address, Networks, fixed_addresses, may_reach

# Addresses are tried side by side (RFC 8305), so this bounds the sockets of one post.
ADDRESSES_PER_FAMILY = 3


class Unreachable(Exception):
    """Its text is for the endpoint's owner."""


class CheckingResolver(AbstractResolver):
    """A connection goes to the very addresses that this returns, so no second look-up can swap in another."""

    def __init__(self, allowed: Networks, dns_server: str | None) -> None:
        self._allowed = allowed
        self._dns_server = dns_server

    def check_literal(self, host: str) -> None:
        """aiohttp asks no resolver about a host that looks like an address."""
        if ":" in host or host.replace(".", "").isdigit():
            self._reachable(host, fixed_addresses(host))

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_UNSPEC) -> list[ResolveResult]:
        addresses = self._reachable(host, fixed_addresses(host) or await self._look_up(host))
        return [
            ResolveResult(hostname=host, host=str(address), port=port, family=kind, proto=0, flags=0)
            for version, kind in ((4, socket.AF_INET), (6, socket.AF_INET6))
            for address in [each for each in addresses if each.version == version][:ADDRESSES_PER_FAMILY]
        ]

    async def close(self) -> None:
        """It keeps nothing open."""

    def _reachable(self, host: str, addresses: list[Address]) -> list[Address]:
        if reachable := [address for address in addresses if may_reach(address, self._allowed)]:
            return reachable
        raise Unreachable(f"{host} {NOT_PUBLIC}")

    @cached_property
    def _dns(self) -> dns.asyncresolver.Resolver:
        """Not getaddrinfo: that runs on a few threads, which one slow name server could occupy.

        Made on first use, so that the service starts on a machine with no name server.
        """
        resolver = dns.asyncresolver.Resolver(configure=self._dns_server is None)
        resolver.cache = dns.resolver.LRUCache(10_000)
        if self._dns_server:
            host, resolver.port = split_host_port(self._dns_server)
            resolver.nameservers = [host]
        return resolver

    async def _look_up(self, host: str) -> list[Address]:
        try:
            answers = await self._dns.resolve_name(host, search=True)
        except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
            raise Unreachable(f"{host} has no address in DNS.") from None
        except dns.exception.DNSException:
            raise Unreachable(f"DNS gave no answer for {host}.") from None
        return [ip_address(address) for address in answers.addresses()]
