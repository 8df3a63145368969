"""The DNS records of a domain: making their secrets, and looking for them."""

import asyncio
import secrets
from collections.abc import Awaitable
from typing import NamedTuple

from sendy_common.db.database import Row
from sendy_common.secrets.sealing import Sealer
from sendy_intake.domains import dkim, dmarc, spf
from sendy_intake.domains.flaws import Flaw, Missing, seen
from sendy_intake.domains.keys import BroughtKey, new_key
from sendy_intake.domains.resolver import NoAnswer, Resolver
from sendy_intake.domains.store import Proofs

REQUIRED = ("ownership", "dkim")
NO_ANSWER = "DNS gave no answer about"
ADVICE_SECONDS = 6  # for all the look-ups of SPF or DMARC together

_SPLITTING = (
    "The value is longer than the 255 characters that one DNS string holds. "
    "If your DNS host refuses it or cuts it short, split it into two quoted strings in the same record."
)
_NEXT = (
    "This key signs as soon as a check finds its record. "
    f"Keep the old record for a week after that, for mail that is still on its way. {_SPLITTING}"
)
_NO_PROVIDER = "There is no value to copy, as the operator has not said which provider sends the mail."


class Record(NamedTuple):
    purpose: str
    name: str
    value: str
    note: str = ""


def new_proofs(sealer: Sealer, brought: BroughtKey | None = None) -> Proofs:
    return Proofs(secrets.token_hex(16), *new_key(sealer, brought))


def records_of(domain: Row, spf_include: str | None = None) -> list[Record]:
    if domain["status"] == "transferred":
        return []
    name = domain["name"]
    records = [
        Record("ownership", f"_sendy.{name}", f"sendy-verification={domain['token']}"),
        _key_record("dkim", name, domain["selector"], domain["public_key"], _SPLITTING),
        Record("spf", name, f"v=spf1 include:{spf_include} ~all")
        if spf_include
        else Record("spf", name, "", _NO_PROVIDER),
        Record("dmarc", f"_dmarc.{name}", "v=DMARC1; p=none"),
    ]
    if domain.get("next_selector"):
        records.append(_key_record("next_dkim", name, domain["next_selector"], domain["next_public_key"], _NEXT))
    return records


def _key_record(purpose: str, domain: str, selector: str, public_key: str, note: str) -> Record:
    return Record(purpose, f"{selector}._domainkey.{domain}", f"v=DKIM1; k=rsa; p={public_key}", note)


class Finding(NamedTuple):
    found: bool | None  # None when DNS gave no answer
    problem: str = ""
    keeps_verification: bool = False  # though flawed, it is enough for a domain that is already verified
    missing: bool = False

    @property
    def kind(self) -> str:
        """Of its problem."""
        return "unanswered" if self.found is None else "missing" if self.missing else "wrong"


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
        if record.purpose == "next_dkim":
            return await self._dkim(record, domain["next_public_key"])
        async with asyncio.timeout(ADVICE_SECONDS):
            if record.purpose == "spf":
                await spf.check(self._resolver, domain["name"], self._spf_include)
            else:
                await dmarc.check(self._resolver, domain["name"])
        return Finding(True)

    async def _ownership(self, record: Record) -> Finding:
        place, texts = await self._resolver.txt(record.name)
        if not texts:
            raise Missing(f"There is no TXT record at {place}.")
        if record.value not in map(str.strip, texts):
            raise Flaw(f"No record at {place} is this domain's token. It has {seen(texts)}.")
        return Finding(True)

    async def _dkim(self, record: Record, public_key: str) -> Finding:
        answer = await self._resolver.txt(record.name)
        try:
            dkim.check(answer, public_key)
        except Flaw as flaw:
            return Finding(False, str(flaw), dkim.holds_key(answer, public_key), isinstance(flaw, Missing))
        return Finding(True)


async def _judged(record: Record, finding: Awaitable[Finding]) -> Finding:
    try:
        return await finding
    except Flaw as flaw:
        return Finding(False, str(flaw), missing=isinstance(flaw, Missing))
    except (NoAnswer, TimeoutError) as error:
        return Finding(None, f"{NO_ANSWER} {str(error) or record.name}.")
