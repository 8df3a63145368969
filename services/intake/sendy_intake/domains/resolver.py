"""Asks DNS for TXT records."""

import asyncio
from typing import NamedTuple

import dns.asyncresolver
import dns.exception
import dns.resolver

from sendy_common.runtime.settings import split_host_port

DNS_SECONDS = 4
MAX_ALIASES = 8


class NoAnswer(Exception):
    """A timeout or a server's failure, which says nothing about the records."""


class Answer(NamedTuple):
    place: str  # the name, and where its CNAME leads, in words
    texts: list[str]


class Resolver:
    def __init__(self, server: str | None) -> None:
        self._server = server

    async def txt(self, name: str) -> Answer:
        try:
            async with asyncio.timeout(DNS_SECONDS):
                target, texts = await self._follow(name)
        except (dns.exception.DNSException, OSError) as error:
            raise NoAnswer(name) from error
        return Answer(name if target == name else f"{name} (a CNAME to {target})", texts)

    async def _follow(self, name: str) -> tuple[str, list[str]]:
        """A server that is not recursive stops at a CNAME out of its zone, so that is asked about next."""
        resolver = await self._configured()
        for _ in range(MAX_ALIASES):
            try:
                answer = await resolver.resolve(f"{name}.", "TXT", raise_on_no_answer=False, lifetime=DNS_SECONDS)
            except dns.resolver.NXDOMAIN as error:
                return error.canonical_name.to_text(omit_final_dot=True), []
            except (dns.exception.FormError, dns.exception.SyntaxError):  # no such name is possible
                break
            name = answer.canonical_name.to_text(omit_final_dot=True)
            if answer.rrset or answer.canonical_name == answer.qname:
                return name, sorted(b"".join(each.strings).decode(errors="replace") for each in answer)
        return name, []

    async def _configured(self) -> dns.asyncresolver.Resolver:
        resolver = dns.asyncresolver.Resolver(configure=self._server is None)
        if self._server:
            host, resolver.port = split_host_port(self._server)
            addresses = await asyncio.get_running_loop().getaddrinfo(host, resolver.port)
            resolver.nameservers = list({str(address[4][0]) for address in addresses})
        resolver.use_edns(payload=1232)
        return resolver
