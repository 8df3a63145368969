"""The rules of credit: grant, reserve, then charge or release once."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from sendy.billing.v1.internal_pb2 import (
    RESERVE_RESULT_CANCELLED,
    RESERVE_RESULT_HELD,
    RESERVE_RESULT_INSUFFICIENT,
    Reservation,
    ReserveResult,
    Settlement,
)
from sendy.events.v1.events_pb2 import JobEvent
from sendy_billing import hold_store, low_credits, store
from sendy_common.db.database import Database, Row
from sendy_common.errors import SendyError, invalid
from sendy_common.events import account_events
from sendy_common.fields import first_id_at
from sendy_common.rpc.auth import Caller
from sendy_common.runtime.logs import log

# Balances are 32-bit on the wire, because JSON prints wider integers as text.
MAX_BALANCE = 2**31 - 1
# Cancelled ids are forgotten in time, so an unknown id that is older than this may be one of them.
RESERVE_WITHIN = timedelta(days=1)
# Reservations wait for the balances that a settlement has locked, so a flood of events is settled in parts.
SETTLE_ROWS = 1000


async def reserve(db: Database, reservations: Sequence[Reservation]) -> list[ReserveResult.ValueType]:
    """Most reservations are new and well covered, and one statement holds those. The rest are judged one by one."""
    oldest_id = first_id_at(datetime.now(UTC) - RESERVE_WITHIN)
    recent = {each.submission_id: each for each in reservations if each.submission_id >= oldest_id}
    held = await hold_store.hold_if_ordinary(db.send_path, recent.values())
    rest = [each for each in reservations if each.submission_id not in held]
    judged = iter(await _reserve_in_turn(db, rest, oldest_id) if rest else ())
    return [RESERVE_RESULT_HELD if each.submission_id in held else next(judged) for each in reservations]


async def _reserve_in_turn(
    db: Database, reservations: Sequence[Reservation], oldest_id: str
) -> list[ReserveResult.ValueType]:
    results = []
    granted = []
    async with db.send_path.transaction() as tx:
        balances = await hold_store.lock_balances(tx, (each.account_id for each in reservations))
        available = {account_id: row["available"] for account_id, row in balances.items()}
        cancelled = await hold_store.find_reservations(tx, [each.submission_id for each in reservations])
        for each in reservations:
            if each.submission_id in cancelled:
                results.append(RESERVE_RESULT_CANCELLED if cancelled[each.submission_id] else RESERVE_RESULT_HELD)
            elif each.submission_id < oldest_id:
                log.warning("reservation is over a day old, or a clock is wrong", submission_id=each.submission_id)
                results.append(RESERVE_RESULT_CANCELLED)
            elif len(each.job_ids) > available.get(each.account_id, 0):
                log.info("not enough credits", account_id=each.account_id, request_id=each.request_id)
                results.append(RESERVE_RESULT_INSUFFICIENT)
            else:
                available[each.account_id] -= len(each.job_ids)
                cancelled[each.submission_id] = False
                granted.append(each)
                results.append(RESERVE_RESULT_HELD)
        for row in await hold_store.add_holds(tx, granted) if granted else ():
            account_id = row["account_id"]
            before = balances[account_id]["available"]
            await low_credits.warn_of_fall(tx, account_id, before, available[account_id], row["low_at"])
    return results


async def cancel(db: Database, reservations: Sequence[Reservation]) -> None:
    account_ids = [each.account_id for each in reservations]
    await hold_store.open_balances(db.send_path, account_ids)  # so that there is a row to lock against a late Reserve
    async with db.send_path.transaction() as tx:
        await hold_store.lock_balances(tx, account_ids)
        await hold_store.cancel_reservations(tx, (each.submission_id for each in reservations))


async def settle(db: Database, settlements: Sequence[Settlement]) -> None:
    for start in range(0, len(settlements), SETTLE_ROWS):
        await hold_store.settle_holds(db.send_path, settlements[start : start + SETTLE_ROWS])


async def settle_events(db: Database, events: list[JobEvent]) -> None:
    settlements = [
        Settlement(job_id=e.job_id, account_id=e.account_id, accepted=e.type == "job.accepted", ended_at=e.time)
        for e in events
        if e.type in ("job.accepted", "job.failed")
    ]
    await settle(db, settlements)


async def grant(db: Database, account_id: str, amount: int, reference: str, by: Caller | None = None) -> Row:
    await hold_store.open_balances(db, [account_id])
    async with db.transaction() as tx:
        balance = (await hold_store.lock_balances(tx, [account_id]))[account_id]
        if earlier := await store.find_grant(tx, account_id, reference):
            if earlier["amount"] != amount:
                raise SendyError(
                    "idempotency_conflict",
                    f"This `reference` was used for an amount of {earlier['amount']}. Use a new reference.",
                )
            return earlier | {"replayed": True}
        if balance["available"] + amount < 0:
            raise SendyError(
                "insufficient_credits",
                f"`amount` takes back more than the {balance['available']} credits that are available.",
            )
        if balance["available"] + balance["reserved"] + amount > MAX_BALANCE:
            raise invalid(f"`amount` would take the balance over {MAX_BALANCE}. Grant less.")
        made = await store.add_grant(tx, account_id, amount, reference)
        now = await store.get_credits(tx, account_id)
        facts = {"amount": amount, "reference": reference, "available": now["available"]}
        await account_events.record(tx, "credits.granted", account_id, by, **facts)
        await low_credits.warn_of_fall(tx, account_id, balance["available"], now["available"], now["low_at"], by)
        return made
