"""The DNS records of a domain: making their secrets, and looking for them."""

import asyncio
import base64
import secrets
from collections.abc import Awaitable
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from sendy_common.database import Row
from sendy_common.sealing import Sealer
from sendy_intake.domains import dkim, dmarc, spf
from sendy_intake.domains.flaws import Flaw, seen
from sendy_intake.domains.resolver import NoAnswer, Resolver
from sendy_intake.domains.store import Proofs

REQUIRED = ("ownership", "dkim")
ADVICE_SECONDS = 6  # for all the look-ups of SPF or DMARC together

_SPLITTING = (
    "The value is longer than the 255 characters that one DNS string holds. "
    "If your DNS host refuses it or cuts it short, split it into two quoted strings in the same record."
)
_NO_PROVIDER = "There is no value to copy, as this service has not named its provider. Ask its operator for one."


class Record(NamedTuple):
    purpose: str
    name: str
    value: str
    note: str = ""


def new_proofs(sealer: Sealer) -> Proofs:
    key = rsa.generate_private_key(65537, 2048)
    public = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    private = key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())
    # A selector of its own, so that two accounts' records can stand side by side during a claim.
    selector = f"sendy-{secrets.token_hex(4)}"
    return Proofs(secrets.token_hex(16), selector, base64.b64encode(public).decode(), sealer.encrypt(private))


def records_of(domain: Row, spf_include: str | None = None) -> list[Record]:
    if domain["status"] == "transferred":
        return []
    name, selector = domain["name"], domain["selector"]
    return [
        Record("ownership", f"_sendy.{name}", f"sendy-verification={domain['token']}"),
        Record("dkim", f"{selector}._domainkey.{name}", f"v=DKIM1; k=rsa; p={domain['public_key']}", _SPLITTING),
        Record("spf", name, f"v=spf1 include:{spf_include} ~all")
        if spf_include
        else Record("spf", name, "", _NO_PROVIDER),
        Record("dmarc", f"_dmarc.{name}", "v=DMARC1; p=none"),
    ]


class Finding(NamedTuple):
    found: bool | None  # None when DNS gave no answer
    problem: str = ""
    keeps_verification: bool = False  # though flawed, it is enough for a domain that is already verified


class Dns:
    def __init__(self, server: str | None, spf_include: str | None = None) -> None:
        self._resolver = Resolver(server)
        self._spf_include = spf_include

    async def check(self, domain: Row) -> dict[str, Finding]:
        """By purpose."""
        records = records_of(domain)
        findings = await asyncio.gather(*(_judged(record, self._find(domain, record)) for record in records))
        return {record.purpose: finding for record, finding in zip(records, findings, strict=True)}

    async def _find(self, domain: Row, record: Record) -> Finding:
        if record.purpose == "ownership":
            return await self._ownership(record)
        if record.purpose == "dkim":
            return await self._dkim(record, domain["public_key"])
        async with asyncio.timeout(ADVICE_SECONDS):
            if record.purpose == "spf":
                await spf.check(self._resolver, domain["name"], self._spf_include)
            else:
                await dmarc.check(self._resolver, domain["name"])
        return Finding(True)

    async def _ownership(self, record: Record) -> Finding:
        place, texts = await self._resolver.txt(record.name)
        if not texts:
            raise Flaw(f"There is no TXT record at {place}.")
        if record.value not in map(str.strip, texts):
            raise Flaw(f"No record at {place} is this domain's token. It has {seen(texts)}.")
        return Finding(True)

    async def _dkim(self, record: Record, public_key: str) -> Finding:
        answer = await self._resolver.txt(record.name)
        try:
            dkim.check(answer, public_key)
        except Flaw as flaw:
            return Finding(False, str(flaw), dkim.holds_key(answer, public_key))
        return Finding(True)


async def _judged(record: Record, finding: Awaitable[Finding]) -> Finding:
    try:
        return await finding
    except Flaw as flaw:
        return Finding(False, str(flaw))
    except (NoAnswer, TimeoutError) as error:
        return Finding(None, f"DNS gave no answer about {str(error) or record.name}.")
