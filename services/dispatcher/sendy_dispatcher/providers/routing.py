"""Routes: which providers a job may go by, and in what order. A route is their names, joined by commas."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from cachetools import TTLCache
from prometheus_client import Counter

from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.runtime.logs import log
from sendy_dispatcher.providers.base import About, Outcome, Outgoing, deferred
from sendy_dispatcher.providers.outlet import Capacity, Outlet

DEFAULT_ROUTE = ""
# How often one job is leased from a route with no provider, to see whether any still wait there.
UNKNOWN_ROUTE_SECONDS = 60
MAX_ACCOUNTS_BACKED_OFF = 2000
FORGET_BACK_OFF_SECONDS = 600

UNKNOWN_ROUTE_JOBS = Counter("sendy_unknown_route_jobs", "Jobs handed back as their route names no known provider.")


class Tried(NamedTuple):
    """How a job fared on its route. The later fields are those of `AttemptReport`."""

    provider: str  # whose outcome counts
    outcome: Outcome
    waits_for: Sequence[str] = ()
    spared: bool = False
    unclear: bool = False
    took_mail_at: float | None = None


class Router:
    def __init__(self, outlets: Sequence[Outlet], probe_every_seconds: float) -> None:
        self._by_name = {outlet.url.name: outlet for outlet in outlets}
        self._routes = {DEFAULT_ROUTE: [outlet for outlet in outlets if outlet.url.is_default]}
        self._probe_every_seconds = probe_every_seconds
        self._unknown_lately: TTLCache[str, bool] = TTLCache(1000, UNKNOWN_ROUTE_SECONDS, time.monotonic)
        self._backed_off: TTLCache[str, bool] = TTLCache(
            MAX_ACCOUNTS_BACKED_OFF, FORGET_BACK_OFF_SECONDS, time.monotonic
        )

    @property
    def plain_routes(self) -> list[str]:
        """The default, and each provider by itself."""
        return [DEFAULT_ROUTE, *self._by_name]

    def capacity(self, route: str, account_id: str = "") -> Capacity | None:
        """That of the provider that jobs go to now, or None if there is none but for probes."""
        for outlet in self._outlets(route):
            if outlet.circuit.closed and not outlet.guard.backs_off(account_id):
                return outlet.capacity
        return None

    def probe_due(self, route: str) -> bool:
        if outlets := self._outlets(route):
            return any(outlet.circuit.would_admit for outlet in outlets)
        return route not in self._unknown_lately

    def accounts_backed_off(self) -> Iterable[str]:
        """Those that were lately told to wait, and so should be leased one job at a time."""
        return list(self._backed_off)

    def back_off_seconds(self, route: str, account_id: str) -> float:
        """How long the account's other jobs should wait, after an attempt: 0 unless its whole route refuses it."""
        refusing = [outlet.guard for outlet in self._outlets(route) if outlet.guard.backs_off(account_id)]
        if not refusing or self.capacity(route, account_id):
            self._backed_off.pop(account_id, None)
            return 0
        self._backed_off[account_id] = True
        return 0 if all(guard.would_admit(account_id) for guard in refusing) else self._probe_every_seconds

    async def send(self, outgoing: Outgoing, may_start: Callable[[], bool]) -> Tried | None:
        """None if no provider was tried."""
        job = outgoing.job
        outlets = self._outlets(job.route)
        if not outlets:
            self._note_unknown(job)
        refusals: dict[Outlet, Outcome] = {}
        for outlet in outlets:
            outcome = await outlet.send(outgoing, may_start)
            if outcome and not outcome.try_next:
                return Tried(outlet.name, outcome)
            if outcome:
                refusals[outlet] = outcome
        return _sum_up(job, outlets, refusals) if refusals else None

    def _outlets(self, route: str) -> list[Outlet]:
        """A name that is no longer known is passed over. Mail never goes by a provider that its route leaves out."""
        if route not in self._routes:
            self._routes[route] = [self._by_name[name] for name in route.split(",") if name in self._by_name]
        return self._routes[route]

    def _note_unknown(self, job: pb.LeasedJob) -> None:
        UNKNOWN_ROUTE_JOBS.inc()
        if job.route not in self._unknown_lately:
            self._unknown_lately[job.route] = True
            log.error("route names no provider in SENDY_PROVIDERS", route=job.route, account_id=job.account_id)


def _sum_up(job: pb.LeasedJob, outlets: Sequence[Outlet], refusals: dict[Outlet, Outcome]) -> Tried:
    """For a job that no provider took. It can fail only by the word of them all."""
    passed_over = [outlet for outlet in outlets if outlet not in refusals]
    may_yet_take = {outlet: outcome for outlet, outcome in refusals.items() if outcome.verdict == pb.VERDICT_RETRY}
    last, outcome = list((may_yet_take or refusals).items())[-1]
    if not may_yet_take and not passed_over:
        return Tried(last.name, outcome)
    if not may_yet_take:
        outcome = deferred(f"{outcome.reply} Another provider, which may take it, is not available now.")
    in_trouble = [outlet for outlet, each in may_yet_take.items() if each.about is not About.ONE_MESSAGE]
    took_mail = [outlet.took_mail_at for outlet in may_yet_take]
    unclear = not passed_over and all(each.may_be_final for each in may_yet_take.values())
    return Tried(
        last.name,
        outcome,
        waits_for=[outlet.name for outlet in passed_over + in_trouble],
        spared=bool(passed_over) or any(outlet.spares(job, each) for outlet, each in may_yet_take.items()),
        unclear=unclear,
        took_mail_at=min(took_mail) if unclear and all(took_mail) else None,
    )
