"""Flow control: how many jobs to lease for each route and account, so that about as many are leased as can start."""

import math
import time
from collections import Counter, deque
from collections.abc import MutableMapping, Sequence
from typing import NamedTuple

from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_dispatcher.providers.routing import Router

MAX_LEASE_JOBS = 500
MAX_LEASED_JOBS = 10_000
# Jobs that will start within this time are leased now, so that providers do not idle during a lease call.
LOOK_AHEAD_SECONDS = 0.25
# An account with this much in large messages gets no more of them, and one lease brings no more than this and one
# message. So the most that one account can have is under the total, and leaves room for the others.
LARGE_BYTES_QUOTA = 32 * 1024 * 1024
LARGE_BYTES_TOTAL = 112 * 1024 * 1024
# A route is probed again when its probe ends, or after this long if the probe hangs.
PROBE_PATIENCE_SECONDS = 2


class _Large(NamedTuple):
    account_id: str
    email_id: str
    size_bytes: int


# An account, and whether the jobs are bulk. Each kind has its own room, since bulk jobs may be leased for long.
_Sender = tuple[str, bool]


class FlowControl:
    def __init__(self, router: Router) -> None:
        self._router = router
        # By route and sender. A route stays once it is known, so that intake is told when it has no room.
        self._leased: dict[str, Counter[_Sender]] = {route: Counter() for route in router.plain_routes}
        self._large: Counter[_Large] = Counter()
        self._finishes: deque[tuple[float, str, _Sender]] = deque(maxlen=MAX_LEASE_JOBS)
        self._finished_since_lease = 0
        self._probed_at: dict[str, float] = {}
        self._full_routes: set[str] = set()
        self._full_senders: set[_Sender] = set()
        self.jobs_leased = 0

    def request(self) -> pb.LeaseRequest:
        self._finished_since_lease = 0
        request = pb.LeaseRequest(max_jobs_per_account=1)
        finished: dict[str, Counter[_Sender]] = {route: Counter() for route in self._leased}
        for _, route, sender in self._recent_finishes():
            finished[route][sender] += 1
        for account in self._router.accounts_backed_off():
            request.account_room[account] = request.account_bulk_room[account] = 1
        for route in self._leased:
            self._add_route(request, route, finished[route])
        self._add_large_room(request)
        # At least one, or jobs on a route that is not known yet would never be leased.
        wanted = max(1, sum(request.route_room.values()) + len(request.probe_routes))
        request.max_jobs = min(wanted, MAX_LEASE_JOBS, MAX_LEASED_JOBS - self.jobs_leased)
        self._note_full(request, Counter(), Counter())
        return request

    def take(self, request: pb.LeaseRequest, jobs: Sequence[pb.LeasedJob]) -> bool:
        """Counts the jobs that a request brought. True if they used up some room, so that more may be waiting."""
        self.jobs_leased += len(jobs)
        for job in jobs:
            self._leased.setdefault(job.route, Counter())[job.account_id, job.bulk] += 1
            if large := _large(job):
                self._large[large] += 1
        routes, senders = Counter(job.route for job in jobs), Counter((job.account_id, job.bulk) for job in jobs)
        self._probed_at |= dict.fromkeys(routes.keys() & request.probe_routes, time.monotonic())
        self._note_full(request, routes, senders)
        return bool(self._full_routes & routes.keys() or self._full_senders & senders.keys())

    def finish(self, job: pb.LeasedJob) -> bool:
        """True if that makes room where there was none."""
        sender = job.account_id, job.bulk
        self.jobs_leased -= 1
        self._finished_since_lease += 1
        self._finishes.append((time.monotonic(), job.route, sender))
        self._probed_at.pop(job.route, None)
        leased = self._leased[job.route]
        leased[sender] -= 1
        if not leased[sender]:
            del leased[sender]
        if large := _large(job):
            self._large -= Counter([large])
        return bool(large) or job.route in self._full_routes or sender in self._full_senders

    @property
    def has_full_senders(self) -> bool:
        return bool(self._full_senders)

    @property
    def has_room_for_many(self) -> bool:
        """A lease costs as much as ten jobs, so in a flood it waits until about half of the look-ahead has gone."""
        return self._finished_since_lease > min(self.jobs_leased, len(self._recent_finishes())) // 2

    def _recent_finishes(self) -> deque[tuple[float, str, _Sender]]:
        since = time.monotonic() - LOOK_AHEAD_SECONDS
        while self._finishes and self._finishes[0][0] < since:
            self._finishes.popleft()
        return self._finishes

    def _add_route(self, request: pb.LeaseRequest, route: str, finished: Counter[_Sender]) -> None:
        capacity = self._router.capacity(route)
        if capacity is None:
            request.route_room[route] = 0
            probed_at = self._probed_at.get(route, -math.inf)
            if self._router.probe_due(route) and time.monotonic() - probed_at >= PROBE_PATIENCE_SECONDS:
                request.probe_routes.append(route)
            return
        leased = self._leased[route]
        senders = leased.keys() | finished.keys()
        transactional = [sender for sender in senders if not sender[1]]
        # How many senders share the provider, and the jobs that they have. Transactional mail does not count bulk.
        rivals = {
            True: (len(senders), leased.total()),
            False: (len(transactional), sum(leased[sender] for sender in transactional)),
        }
        limits: Counter[str] = Counter()
        for sender in senders:
            (account, bulk), limit = sender, 1
            if own := self._router.capacity(route, account):
                count, total = rivals[bulk]
                # An equal part, or all that the others leave.
                part = max(own.at_once // count, own.at_once - (total - leased[sender]), 1)
                limit = min(part + finished[sender], own.most)
            _rooms(request, bulk)[account] = max(0, limit - leased[sender])
            limits[account] = max(limits[account], limit)
        # What is stuck beyond an account's limit must not use up the room of the others.
        within_limits = sum(min(leased[each, False] + leased[each, True], limit) for each, limit in limits.items())
        # Twice what one account may have, so that there is room beside it.
        route_limit = min(2 * capacity.at_once + finished.total(), 2 * capacity.most)
        request.route_room[route] = max(0, route_limit - within_limits)
        request.max_jobs_per_account = max(request.max_jobs_per_account, capacity.at_once)

    def _add_large_room(self, request: pb.LeaseRequest) -> None:
        """A message counts once, however many of its recipients are leased."""
        by_account: Counter[str] = Counter()
        for large in self._large:
            by_account[large.account_id] += large.size_bytes
        request.max_large_bytes = min(LARGE_BYTES_QUOTA, LARGE_BYTES_TOTAL - by_account.total())
        request.small_only_accounts.extend(each for each, size in by_account.items() if size >= LARGE_BYTES_QUOTA)

    def _note_full(self, request: pb.LeaseRequest, routes: Counter[str], senders: Counter[_Sender]) -> None:
        rooms = dict.fromkeys(senders, request.max_jobs_per_account)
        for bulk in (False, True):
            rooms |= {(account, bulk): room for account, room in _rooms(request, bulk).items()}
        self._full_senders = {sender for sender, room in rooms.items() if senders[sender] >= room}
        self._full_routes = {route for route, room in request.route_room.items() if routes[route] >= room}


def _rooms(request: pb.LeaseRequest, bulk: bool) -> MutableMapping[str, int]:
    return request.account_bulk_room if bulk else request.account_room


def _large(job: pb.LeasedJob) -> _Large | None:
    return _Large(job.account_id, job.email_id, job.size_bytes) if job.size_bytes > LARGE_MESSAGE_BYTES else None
