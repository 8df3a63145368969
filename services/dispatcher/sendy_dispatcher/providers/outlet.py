"""One provider with all that limits sending to it: its connections, its rate, its circuit and the guard."""

import asyncio
import math
import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.fields import storable
from sendy_dispatcher.providers.base import About, Outcome, Outgoing, Provider
from sendy_dispatcher.providers.circuit import Circuit
from sendy_dispatcher.providers.guard import ALIKE_TO_BACK_OFF, RefusalGuard
from sendy_dispatcher.providers.rate import RateLimit
from sendy_dispatcher.providers.slots import Slots
from sendy_dispatcher.providers.trouble import without_addresses
from sendy_dispatcher.providers.urls import ProviderUrl

# An unclear refusal waits this long for others like it, or the first jobs of every such outage would fail.
SECOND_LOOK_SECONDS = 1


class Capacity(NamedTuple):
    """Of one account's jobs."""

    at_once: int
    most: int  # that are worth leasing: a second's worth, under a `rate`


class Outlet:
    def __init__(self, url: ProviderUrl, provider: Provider, probe_every_seconds: float) -> None:
        self.url = url
        self.provider = provider
        self.circuit = Circuit(url.name, probe_every_seconds)
        self.guard = RefusalGuard(url.name, probe_every_seconds)
        self.last_error = ""
        self.last_error_at: datetime | None = None
        self._slots = Slots(url.concurrency)
        self._rate = RateLimit(url.rate)
        most = math.ceil(url.rate) or sys.maxsize
        # A job that waits for a second look is still leased, and others must be able to go meanwhile.
        self.capacity = Capacity(min(max(self._slots.most_for_one, ALIKE_TO_BACK_OFF), most), most)

    @property
    def state(self) -> str:
        if not self.circuit.closed:
            return "down"
        return "refusing" if self.guard.refuses_all else "up"

    async def send(self, outgoing: Outgoing, may_start: Callable[[], bool]) -> Outcome | None:
        """None if nothing was tried."""
        account_id = outgoing.job.account_id
        if not self._would_admit(account_id):
            return None
        await self._slots.take(account_id, bulk=outgoing.job.bulk)
        try:
            if self.url.rate and self._would_admit(account_id) and may_start():
                await self._rate.wait(outgoing.job)
            if not self._would_admit(account_id) or not may_start():
                return None
            self.circuit.admit()
            self.guard.admit(account_id)
            outcome = await self.provider.send(outgoing)
        finally:
            self._slots.release(account_id, bulk=outgoing.job.bulk)
        return await self._judge(outgoing.job, outcome)

    def _would_admit(self, account_id: str) -> bool:
        return self.circuit.would_admit and self.guard.would_admit(account_id)

    async def _judge(self, job: pb.LeasedJob, outcome: Outcome) -> Outcome:
        if outcome.verdict == pb.VERDICT_ACCEPTED:
            self.circuit.record_success()
            self.guard.record_acceptance(job.account_id)
            return outcome
        if outcome.about is About.PROVIDER:
            self.circuit.record_fault()
            self._note_error(job, outcome)
            return outcome
        self.circuit.record_no_verdict()
        if outcome.about is About.ONE_ADDRESS or not await self._is_repeated(job, outcome):
            self.guard.record_no_verdict(job.account_id)
            return outcome
        self._note_error(job, outcome)
        if outcome.verdict == pb.VERDICT_FAILED:
            return replace(outcome, verdict=pb.VERDICT_RETRY, try_next=True)
        return outcome

    async def _is_repeated(self, job: pb.LeasedJob, outcome: Outcome) -> bool:
        self.guard.record_refusal(job, outcome)
        if self.guard.back_off_if_repeated(job, outcome):
            return True
        if outcome.verdict != pb.VERDICT_FAILED or outcome.about is not About.UNCLEAR:
            return False
        await asyncio.sleep(SECOND_LOOK_SECONDS)
        return self.guard.back_off_if_repeated(job, outcome)

    def _note_error(self, job: pb.LeasedJob, outcome: Outcome) -> None:
        """Without addresses, since an erasure does not reach it."""
        self.last_error = storable(without_addresses(outcome.reply.replace(job.recipient, "@")))
        self.last_error_at = datetime.now(UTC)
