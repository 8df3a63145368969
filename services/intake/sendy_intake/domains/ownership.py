"""Who owns a domain. One account at a time does, from its verification until a deletion or transfer."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import timedelta

from sendy_common.db.database import Database, Queries, Row
from sendy_common.errors import SendyError, invalid, is_unavailable, not_found, unavailable
from sendy_common.fairness.quotas import Turns
from sendy_common.rpc.auth import Caller
from sendy_common.runtime.logs import log
from sendy_common.secrets.sealing import Sealer
from sendy_intake import account_events
from sendy_intake.domains import metrics, shares_store, store
from sendy_intake.domains.keys import BroughtKey
from sendy_intake.domains.records import NO_ANSWER, REQUIRED, Dns, Finding, new_proofs, records_of
from sendy_intake.jobs import clearance_store
from sendy_intake.jobs.queue import Queue
from sendy_intake.jobs.stops import drain_stops

RECHECK_BATCH = 32
CHECK_TRIES = 3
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

    async def _new_proofs(self, account_id: str, brought: BroughtKey | None) -> store.Proofs:
        async with self._key_turns.of(account_id):
            return await asyncio.get_running_loop().run_in_executor(self._key_maker, new_proofs, self.sealer, brought)

    async def add(self, account_id: str, name: str, key: BroughtKey | None = None, subdomains: bool = False) -> Row:
        proofs = await self._new_proofs(account_id, key)
        async with self.db.transaction() as tx:
            own = await _live_row(tx, await store.lock_name(tx, name), account_id)
            if own:
                raise SendyError("already_exists", f"The account already has {name}. Delete it to start afresh.")
            domain_id = (await store.add(tx, account_id, name, proofs))["id"]
            if subdomains:
                await store.cover_subdomains(tx, domain_id, True)
            return await store.get(tx, account_id, domain_id)

    async def place(
        self, by: Caller, name: str, key: BroughtKey | None = None, subdomains: bool = False, *, transfer: bool
    ) -> Row:
        """The operator gives an account a trusted domain, taking it from its owner if it is a transfer."""
        account_id = by.account_id
        proofs = await self._new_proofs(account_id, key)
        async with self.db.transaction() as tx:
            rows = await store.lock_name(tx, name)
            own, rival = await _live_row(tx, rows, account_id), _rival(rows, account_id)
            if transfer and not rows:
                raise not_found("domain")
            if not transfer and rival:
                raise SendyError("domain_taken", f"Another account holds {name}. Share it or transfer it instead.")
            if not transfer and own and own["trusted"]:
                raise SendyError("already_exists", f"The account already has {name} as a trusted domain.")
            if rival:
                await _take_from(tx, rival, account_id, by)
            if own and key and own["status"] == "verified":
                await _offer_next_key(tx, own, proofs.key)
            elif own and key:
                await store.take_next_key(tx, own["id"])
                await store.set_key(tx, own["id"], proofs.key)
            own = own or await store.add(tx, account_id, name, proofs)
            await store.trust(tx, own["id"])
            if subdomains:
                await store.cover_subdomains(tx, own["id"], True)
            await _tell(tx, own, "verified", by)
            placed = await store.get(tx, account_id, own["id"])
        if rival:
            await drain_stops(self.queue)
        return placed

    async def cover_subdomains(self, account_id: str, domain_id: str, covers: bool) -> Row:
        async with self.db.transaction() as tx:
            domain = _not_void(await store.lock(tx, account_id, domain_id))
            await store.cover_subdomains(tx, domain["id"], covers)
        return domain | {"subdomains": covers}

    async def add_next_key(self, domain: Row, brought: BroughtKey | None) -> Row:
        """A key that waits may be published already, so only one that is brought replaces it."""
        if _not_void(domain)["next_selector"] and not brought:
            return domain
        key = (await self._new_proofs(domain["account_id"], brought)).key
        async with self.db.transaction() as tx:
            domain = _not_void(await store.lock(tx, domain["account_id"], domain["id"]))
            if brought or not domain["next_selector"]:
                await _offer_next_key(tx, domain, key)
            return await store.get(tx, domain["account_id"], domain["id"])

    async def discard_next_key(self, account_id: str, domain_id: str) -> None:
        async with self.db.transaction() as tx:
            if not await store.take_next_key(tx, (await store.lock(tx, account_id, domain_id))["id"]):
                raise SendyError("not_found", "The domain has no next DKIM key. It may have taken over already.")

    async def verify(self, by: Caller, domain_id: str, *, claim: bool = False) -> Row:
        async with self._check_turns.of(by.account_id):
            return await self._check(by.account_id, domain_id, by, claim=claim)

    async def _check(self, account_id: str, domain_id: str, by: Caller | None, *, claim: bool = False) -> Row:
        for _ in range(CHECK_TRIES):
            if checked := await self._check_once(await store.get(self.db, account_id, domain_id), by, claim):
                return checked
        raise unavailable("The domain's keys kept changing while it was checked")

    async def _check_once(self, asked: Row, by: Caller | None, claim: bool) -> Row | None:
        """None if its keys changed meanwhile, since what was seen is then about other records."""
        seen = await self.dns.check(asked)
        async with self.db.transaction() as tx:
            rival = _rival(await store.lock_name(tx, asked["name"]), asked["account_id"])
            domain = await store.get(tx, asked["account_id"], asked["id"])
            refusal = _why_barred(domain, rival, claim)
            if domain["status"] == "transferred":
                if refusal:
                    raise refusal
                return domain
            if records_of(domain) != records_of(asked):
                return None
            rotated = await _rotate_if_found(tx, domain, seen)
            # A check that is refused still keeps what it saw, so that the records can be put right before a claim.
            status = domain["status"] if refusal else _status_after(domain, seen)
            if status is None:
                status = domain["status"]
                refusal = unavailable(f"{NO_ANSWER} {domain['name']}, so its status is unchanged", fault="dns")
            if rival and status == "verified":
                await _take_from(tx, rival, domain["account_id"], by)
            await store.record_check(tx, domain["id"], status, *_found_and_problems(domain, seen))
            await _tell(tx, domain, status, by)
            checked = await store.get(tx, domain["account_id"], domain["id"])
        if rotated:
            metrics.ROTATIONS.inc()
            log.info("DKIM key rotated", domain=domain["name"], selector=checked["selector"])
        if status != domain["status"]:
            log.info("domain status changed", domain=domain["name"], account_id=domain["account_id"], status=status)
        if refusal:
            raise refusal
        if rival:
            await drain_stops(self.queue)
        return checked

    async def recheck(self, every: timedelta) -> bool:
        domains = await store.take_due_for_recheck(self.db, every, RECHECK_BATCH)
        checks = (self._check(domain["account_id"], domain["id"], None) for domain in domains)
        results = await asyncio.gather(*checks, return_exceptions=True)
        for domain, result in zip(domains, results, strict=True):
            if isinstance(result, BaseException):
                if not isinstance(result, SendyError):
                    raise result
                if is_unavailable(result):
                    log.warning("domain not rechecked", domain=domain["name"], cause=result.message)
        return len(domains) == RECHECK_BATCH


def _rival(rows: list[Row], account_id: str) -> Row | None:
    return store.owner_among(row for row in rows if row["account_id"] != account_id)


async def _live_row(tx: Queries, rows: list[Row], account_id: str) -> Row | None:
    """The account's own row. One left from a transfer is void, and makes way."""
    own = next((row for row in rows if row["account_id"] == account_id), None)
    if own and own["status"] == "transferred":
        await store.delete(tx, account_id, own["id"])
        return None
    return own


async def _take_from(tx: Queries, owner: Row, new_owner_id: str, by: Caller | None) -> None:
    await store.mark_transferred(tx, owner["id"])
    senders = {owner["account_id"], *await shares_store.end_all(tx, owner["id"])}
    await _tell(tx, owner, "transferred", by)
    await clearance_store.add_stops(tx, senders - {new_owner_id}, "transfer", owner["name"])


async def _tell(tx: Queries, domain: Row, status: str, by: Caller | None) -> None:
    if status != domain["status"]:
        facts = {"domain": domain["name"], "domain_id": domain["id"]}
        await account_events.record(tx, f"domain.{status}", domain["account_id"], by, **facts)


async def _offer_next_key(tx: Queries, domain: Row, key: store.DkimKey) -> None:
    if key.selector != domain["selector"]:
        await store.set_next_key(tx, domain["id"], key)
    elif key.public_key != domain["public_key"]:  # the same key is a request that was repeated
        raise invalid("The current key has that selector. Use another, so that both records can be published.")


async def _rotate_if_found(tx: Queries, domain: Row, seen: dict[str, Finding]) -> bool:
    """The next key takes over, and what was seen of its record then counts as the key's."""
    if "next_dkim" in seen and seen["next_dkim"].found and (key := await store.take_next_key(tx, domain["id"])):
        await store.set_key(tx, domain["id"], key)
        await store.note_rotation(tx, domain["id"], domain["selector"])
        seen["dkim"] = seen.pop("next_dkim")
        return True
    return False


def _not_void(domain: Row) -> Row:
    if domain["status"] == "transferred":
        raise _void(domain["name"])
    return domain


def _void(name: str) -> SendyError:
    return invalid(f"The transfer of {name} voided these records. Add the domain again to get new ones.")


def _why_barred(domain: Row, rival: Row | None, claim: bool) -> SendyError | None:
    name = domain["name"]
    if rival and not claim:
        return SendyError("domain_taken", f"Another account holds {name}. Publish your records and claim it.")
    if rival and rival["trusted"]:
        return SendyError("domain_locked", f"An operator placed {name} with another account. Contact support.")
    return _void(name) if claim and domain["status"] == "transferred" else None


def _found_and_problems(domain: Row, seen: dict[str, Finding]) -> tuple[list[str], dict[str, dict[str, str]]]:
    """A record that DNS gave no answer about stays found if it was."""
    found = [
        purpose for purpose, each in seen.items() if each.found or (each.found is None and purpose in domain["found"])
    ]
    return found, {
        purpose: {"kind": each.kind, "text": each.problem} for purpose, each in seen.items() if not each.found
    }


def _status_after(domain: Row, seen: dict[str, Finding]) -> str | None:
    """None if DNS did not say enough to tell."""
    verified = domain["status"] == "verified"
    required = {purpose: (verified and seen[purpose].keeps_verification) or seen[purpose].found for purpose in REQUIRED}
    if not required["dkim"] and "next_dkim" in seen and seen["next_dkim"].found is None:
        required["dkim"] = None  # the next key's record may have replaced it
    if domain["trusted"] or all(required.values()):
        return "verified"
    if False not in required.values():
        return None
    return "pending" if domain["status"] == "pending" else "unverified"
