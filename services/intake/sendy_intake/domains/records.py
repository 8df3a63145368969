"""The DNS records of a domain: making their secrets, and looking for them."""

import asyncio
import base64
import secrets
from collections.abc import Callable
from typing import NamedTuple

import dns.asyncresolver
import dns.exception
import dns.name
import dns.resolver
from cryptography.fernet import Fernet
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from sendy_common.database import Row
from sendy_common.settings import split_host_port
from sendy_intake.domains.store import Proofs

DNS_SECONDS = 4
REQUIRED = ("ownership", "dkim")


class Record(NamedTuple):
    purpose: str
    name: str
    value: str
    matches: Callable[[str], bool]


def new_proofs(sealer: Fernet) -> Proofs:
    key = rsa.generate_private_key(65537, 2048)
    public = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    private = key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())
    # A selector of its own, so that two accounts' records can stand side by side during a claim.
    selector = f"sendy-{secrets.token_hex(4)}"
    return Proofs(secrets.token_hex(16), selector, base64.b64encode(public).decode(), sealer.encrypt(private))


def records_of(domain: Row, spf_include: str | None = None) -> list[Record]:
    if domain["status"] == "transferred":
        return []
    name, key = domain["name"], f"p={domain['public_key']}"
    token = f"sendy-verification={domain['token']}"
    spf = f"v=spf1 include:{spf_include or 'your-provider.example'} ~all"
    return [
        Record("ownership", f"_sendy.{name}", token, lambda text: text.strip() == token),
        Record(
            "dkim",
            f"{domain['selector']}._domainkey.{name}",
            f"v=DKIM1; k=rsa; {key}",
            lambda text: key in "".join(text.split()).split(";"),  # RFC 6376 3.2: white space is ignored
        ),
        Record("spf", name, spf, lambda text: text.lower().startswith("v=spf1")),
        Record("dmarc", f"_dmarc.{name}", "v=DMARC1; p=none", lambda text: text.lower().startswith("v=dmarc1")),
    ]


class Dns:
    def __init__(self, server: str | None) -> None:
        self._server = server

    async def check(self, domain: Row) -> dict[str, bool | None]:
        """For each purpose: found, definitely absent, or None when DNS gave no answer."""
        records = records_of(domain)
        found = await asyncio.gather(*map(self._find, records))
        return {record.purpose: answer for record, answer in zip(records, found, strict=True)}

    async def _find(self, record: Record) -> bool | None:
        try:
            resolver = await self._resolver()
            answer = await resolver.resolve(f"{record.name}.", "TXT", lifetime=DNS_SECONDS)
        except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer, dns.name.NameTooLong):
            return False
        except (dns.exception.DNSException, OSError):
            return None
        return any(record.matches(b"".join(each.strings).decode(errors="replace")) for each in answer)

    async def _resolver(self) -> dns.asyncresolver.Resolver:
        resolver = dns.asyncresolver.Resolver(configure=self._server is None)
        if self._server:
            host, resolver.port = split_host_port(self._server)
            addresses = await asyncio.get_running_loop().getaddrinfo(host, resolver.port)
            resolver.nameservers = list({str(address[4][0]) for address in addresses})
        resolver.use_edns(payload=1232)
        return resolver
