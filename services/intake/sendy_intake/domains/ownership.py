"""Who holds a domain. One account at a time does, from its verification until a deletion or transfer."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import timedelta

from sendy_common.database import Database, Queries, Row
from sendy_common.errors import SendyError, invalid, is_unavailable, not_found, unavailable
from sendy_common.fields import new_id
from sendy_common.logs import log
from sendy_common.sealing import Sealer
from sendy_common.shares import Turns
from sendy_intake.domains import store
from sendy_intake.domains.records import REQUIRED, Dns, Finding, new_proofs
from sendy_intake.jobs import store as job_store
from sendy_intake.jobs.queue import Queue
from sendy_intake.jobs.stops import drain_stops

RECHECK_BATCH = 32
CHECKS_AT_A_TIME = 4  # of those that one account asks for


@dataclass
class Ownership:
    db: Database
    queue: Queue
    dns: Dns
    sealer: Sealer
    # An RSA key takes a core for a tenth of a second, so one thread makes them all, for each account in turn.
    _key_maker: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1), init=False)
    _key_turns: Turns = field(default_factory=lambda: Turns(1), init=False)
    _check_turns: Turns = field(default_factory=lambda: Turns(CHECKS_AT_A_TIME), init=False)

    async def _new_proofs(self, account_id: str) -> store.Proofs:
        async with self._key_turns.of(account_id):
            return await asyncio.get_running_loop().run_in_executor(self._key_maker, new_proofs, self.sealer)

    async def add(self, account_id: str, name: str) -> Row:
        proofs = await self._new_proofs(account_id)
        async with self.db.transaction() as tx:
            own = await _live_row(tx, await store.lock_name(tx, name), account_id)
            if own:
                raise SendyError("already_exists", f"The account already has {name}. Delete it to start afresh.")
            return await store.add(tx, account_id, name, proofs)

    async def place(self, account_id: str, name: str, *, transfer: bool) -> Row:
        """The operator gives an account a trusted domain, taking it from its holder if it is a transfer."""
        proofs = await self._new_proofs(account_id)
        async with self.db.transaction() as tx:
            rows = await store.lock_name(tx, name)
            own, rival = await _live_row(tx, rows, account_id), _rival(rows, account_id)
            if transfer and not rows:
                raise not_found("domain")
            if not transfer and rival:
                raise SendyError("domain_taken", f"Another account holds {name}. Transfer it instead.")
            if not transfer and own and own["trusted"]:
                raise SendyError("already_exists", f"The account already has {name} as a trusted domain.")
            if rival:
                await _take_from(tx, rival)
            own = own or await store.add(tx, account_id, name, proofs)
            await store.trust(tx, own["id"])
            placed = await store.get(tx, account_id, own["id"])
        if rival:
            await drain_stops(self.queue)
        return placed

    async def verify(self, account_id: str, domain_id: str, *, claim: bool = False) -> Row:
        async with self._check_turns.of(account_id):
            return await self._check(await store.get(self.db, account_id, domain_id), claim=claim)

    async def _check(self, domain: Row, *, claim: bool = False) -> Row:
        seen = await self.dns.check(domain)
        async with self.db.transaction() as tx:
            rival = _rival(await store.lock_name(tx, domain["name"]), domain["account_id"])
            domain = await store.get(tx, domain["account_id"], domain["id"])  # it may have changed meanwhile
            _refuse_if_barred(domain, rival, claim)
            if domain["status"] == "transferred":
                return domain
            status = _status_after(domain, seen)
            if rival and status == "verified":
                await _take_from(tx, rival)
            await store.record_check(tx, domain["id"], status, *_found_and_problems(domain, seen))
            checked = await store.get(tx, domain["account_id"], domain["id"])
        if status != domain["status"]:
            log.info("domain status changed", domain=domain["name"], account_id=domain["account_id"], status=status)
        if rival:
            await drain_stops(self.queue)
        return checked

    async def recheck(self, every: timedelta) -> bool:
        domains = await store.take_due_for_recheck(self.db, every, RECHECK_BATCH)
        results = await asyncio.gather(*map(self._check, domains), return_exceptions=True)
        for domain, result in zip(domains, results, strict=True):
            if isinstance(result, BaseException):
                if not isinstance(result, SendyError):
                    raise result
                if is_unavailable(result):
                    log.warning("domain not rechecked", domain=domain["name"], cause=result.message)
        return len(domains) == RECHECK_BATCH


def _rival(rows: list[Row], account_id: str) -> Row | None:
    holders = (row for row in rows if row["status"] in ("verified", "unverified"))
    return next((row for row in holders if row["account_id"] != account_id), None)


async def _live_row(tx: Queries, rows: list[Row], account_id: str) -> Row | None:
    """The account's own row. One left from a transfer is void, and makes way."""
    own = next((row for row in rows if row["account_id"] == account_id), None)
    if own and own["status"] == "transferred":
        await store.delete(tx, account_id, own["id"])
        return None
    return own


async def _take_from(tx: Queries, holder: Row) -> None:
    await store.mark_transferred(tx, holder["id"])
    await job_store.add_stop(tx, new_id(), holder["account_id"], holder["name"])


def _refuse_if_barred(domain: Row, rival: Row | None, claim: bool) -> None:
    name = domain["name"]
    if rival and not claim:
        raise SendyError("domain_taken", f"Another account holds {name}. Publish your records and claim it.")
    if rival and rival["trusted"]:
        raise SendyError("domain_locked", f"An operator placed {name} with another account. Contact support.")
    if claim and domain["status"] == "transferred":
        raise invalid(f"The transfer of {name} voided these records. Add the domain again to get new ones.")


def _found_and_problems(domain: Row, seen: dict[str, Finding]) -> tuple[list[str], dict[str, str]]:
    """A record that DNS gave no answer about stays found if it was."""
    found = [
        purpose for purpose, each in seen.items() if each.found or (each.found is None and purpose in domain["found"])
    ]
    return found, {purpose: each.problem for purpose, each in seen.items() if purpose not in found}


def _status_after(domain: Row, seen: dict[str, Finding]) -> str:
    verified = domain["status"] == "verified"
    required = [(verified and seen[purpose].keeps_verification) or seen[purpose].found for purpose in REQUIRED]
    if domain["trusted"] or all(required):
        return "verified"
    if False not in required:
        raise unavailable(f"DNS gave no answer about {domain['name']}, so its status is unchanged")
    return "pending" if domain["status"] == "pending" else "unverified"
