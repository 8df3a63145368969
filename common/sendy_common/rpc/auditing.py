"""Writes the audit log, which intake keeps for all services.

An entry is stored before its call is served, and a call whose entry cannot be stored is refused. So no crash leaves a
change without an entry. It can leave an entry whose outcome is `unknown`.
"""

import asyncio
from collections import Counter as Tally
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from google.protobuf.message import Message
from prometheus_client import Counter

from sendy.intake.v1.audit_log_pb2 import AuditEntry, AuditEntryList
from sendy.intake.v1.internal_pb2 import KeyOwner
from sendy.intake.v1.internal_people_pb2_grpc import AuditWritingServiceStub
from sendy_common.errors import is_outage
from sendy_common.rpc.audit_entries import Describer, client_address
from sendy_common.runtime.logs import log

WRITE_SECONDS = 3
REFUSALS_EVERY_SECONDS = 1
# Further clients are counted together, so that neither memory nor the log grows with an attack.
MAX_REFUSED_CLIENTS = 100

REFUSED = Counter("sendy_refused_sign_ins", "Refused sign-ins to a console, and wrong admin keys.", ["door"])
LEFT_OPEN = Counter("sendy_audit_entries_left_open", "Entries of the audit log whose outcome could not be stored.")


class Writer(NamedTuple):
    """The methods of `AuditWritingService`."""

    open: Callable[[AuditEntry], Awaitable[AuditEntry]]
    close: Callable[[AuditEntry], Awaitable[Any]]
    count_refusals: Callable[[AuditEntryList], Awaitable[Any]]

    @classmethod
    def through(cls, intake: AuditWritingServiceStub) -> "Writer":
        return cls(
            partial(intake.OpenEntry, timeout=WRITE_SECONDS, wait_for_ready=True),
            partial(intake.CloseEntry, timeout=WRITE_SECONDS),
            intake.CountRefusals,
        )


@dataclass
class _Notes:
    account_ids: set[str] = field(default_factory=set)
    facts: list[str] = field(default_factory=list)


_notes: ContextVar[_Notes | None] = ContextVar("audit notes", default=None)


def concerns(*account_ids: str) -> None:
    """Shows the operator's call in hand to these accounts too. Needed only if neither request nor reply names them."""
    if notes := _notes.get():
        notes.account_ids.update(account_ids)


def note(name: str, value: str) -> None:
    """Adds to the `detail` of the call in hand. Never give it a secret or a recipient."""
    if notes := _notes.get():
        notes.facts.append(f"{name}={value}")


class Auditor:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._refusals: Tally[tuple[str, str, str]] = Tally()
        self._has_refusals = asyncio.Event()

    async def run(
        self,
        describer: Describer,
        request: Message,
        owner: KeyOwner,
        headers: Mapping[str, str],
        serve: Callable[[], Awaitable[Message]],
    ) -> Message:
        if getattr(request, "dry_run", False):
            return await serve()
        entry = await self._writer.open(describer.before(request, owner, headers))
        notes = _Notes()
        token = _notes.set(notes)
        try:
            reply = await serve()
            notes.account_ids |= describer.after(entry, reply)
            entry.outcome = "done"
            return reply
        except Exception as error:
            # A call that has named an account got as far as changing it, whatever came next.
            entry.outcome = "unknown" if is_outage(error) or notes.account_ids else "refused"
            raise
        finally:
            _notes.reset(token)
            entry.account_ids.extend(() if owner.account_id else notes.account_ids)
            noted = {fact.partition("=")[0] for fact in notes.facts}
            entry.detail = " ".join([*notes.facts, *(each for each in entry.detail.split() if each not in noted)])
            await self._close(entry)

    async def _close(self, entry: AuditEntry) -> None:
        """The caller is owed the call's own result, whether or not this works."""
        try:
            await self._writer.close(entry)
        except Exception as error:
            LEFT_OPEN.inc()
            log.warning("audit entry left open", entry_id=entry.id, outcome=entry.outcome, cause=str(error)[:300])

    def refuse(self, door: str, headers: Mapping[str, str], email: str = "") -> None:
        """Counts a refused sign-in. `email` is that of a person whom the sign-in provider vouched for."""
        REFUSED.labels(door).inc()
        client = (door, client_address(headers), email)
        has_room = client in self._refusals or len(self._refusals) < MAX_REFUSED_CLIENTS
        self._refusals[client if has_room else (door, "", "")] += 1
        self._has_refusals.set()

    async def report_refusals(self) -> None:
        """Runs for ever. A flood costs one write a second."""
        while await self._has_refusals.wait():
            self._has_refusals.clear()
            counted = self._refusals.copy()
            entries = [
                AuditEntry(target=door, ip=ip, actor=email, count=count) for (door, ip, email), count in counted.items()
            ]
            try:
                await self._writer.count_refusals(AuditEntryList(data=entries))
                self._refusals -= counted
            except Exception as error:
                log.warning("refused sign-ins are not in the audit log yet", cause=str(error)[:300])
                self._has_refusals.set()
            await asyncio.sleep(REFUSALS_EVERY_SECONDS)
