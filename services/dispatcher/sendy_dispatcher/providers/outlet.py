"""One provider with all that limits sending to it: its connections, its rate, its circuit and the guard."""

import math
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.fields import storable
from sendy_dispatcher.providers.base import About, CheckFailed, Outcome, Outgoing, Provider
from sendy_dispatcher.providers.circuit import Circuit
from sendy_dispatcher.providers.guard import RefusalGuard
from sendy_dispatcher.providers.rate import RateLimit
from sendy_dispatcher.providers.slots import Slots
from sendy_dispatcher.providers.trouble import without_addresses
from sendy_dispatcher.providers.urls import ProviderUrl


class Capacity(NamedTuple):
    """Of one account's jobs."""

    at_once: int
    most: int  # that are worth leasing: a second's worth, under a `rate`


class Outlet:
    def __init__(self, url: ProviderUrl, provider: Provider, probe_every_seconds: float) -> None:
        self.url = url
        self.name = url.name
        self.provider = provider
        self.circuit = Circuit(url.name, probe_every_seconds)
        self.guard = RefusalGuard(url.name, probe_every_seconds)
        self.last_error = ""
        self.last_error_at: datetime | None = None
        self.took_mail_at = 0.0  # when the latest send that it accepted began, if any
        self._is_back = False
        self._slots = Slots(url.concurrency)
        self._rate = RateLimit(url.rate)
        most = math.ceil(url.rate) or sys.maxsize
        self.capacity = Capacity(min(self._slots.most_for_one, most), most)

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
            is_probe, started_at = self.guard.admit(account_id), time.monotonic()
            outcome = await self.provider.send(outgoing)
            # Before the slot goes to the next job, which should know of it.
            if outcome.verdict == pb.VERDICT_ACCEPTED:
                self.took_mail_at = max(self.took_mail_at, started_at)
                self._is_back |= self.circuit.record_acceptance(started_at)
                self._is_back |= self.guard.record_acceptance(account_id, was_probe=is_probe)
            else:
                self._record_refusal(outgoing.job, outcome)
            return outcome
        finally:
            self._slots.release(account_id, bulk=outgoing.job.bulk)

    def spares(self, job: pb.LeasedJob, outcome: Outcome) -> bool:
        """Whether the attempt met a limit or a known outage. Those bring more attempts than a job is allowed."""
        in_trouble = not self.circuit.closed or self.guard.backs_off(job.account_id)
        return outcome.about in (About.LIMIT, About.PROVIDER) and (in_trouble or self.circuit.worked_just_now)

    async def has_come_back(self) -> bool:
        if self.circuit.wants_login:
            try:
                await self.provider.probe()
            except CheckFailed as error:
                self.circuit.record_login(succeeded=False)
                self._note_error(str(error))
            else:
                self.circuit.record_login(succeeded=True)
                self._is_back = True
        is_back, self._is_back = self._is_back, False
        return is_back

    def _would_admit(self, account_id: str) -> bool:
        return self.circuit.would_admit and self.guard.would_admit(account_id)

    def _record_refusal(self, job: pb.LeasedJob, outcome: Outcome) -> None:
        if outcome.about is About.PROVIDER:
            self.circuit.record_fault(unreachable=outcome.unreachable)
            self._note_error(outcome.reply.replace(job.recipient, "@"))
            return
        self.circuit.record_no_verdict()
        if outcome.about is About.ONE_MESSAGE:
            self.guard.record_no_verdict(job.account_id)
        elif self.guard.record_refusal(job, for_good=outcome.may_be_final) or self.guard.refuses_all:
            self._note_error(outcome.reply.replace(job.recipient, "@"))

    def _note_error(self, reply: str) -> None:
        """Without addresses, since an erasure does not reach it."""
        self.last_error = storable(without_addresses(reply))
        self.last_error_at = datetime.now(UTC)
