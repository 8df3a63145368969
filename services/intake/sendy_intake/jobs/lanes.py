"""Shares one lease among lanes. A lane is one stream of one account, and it is the unit of the queue."""

import itertools
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from sendy.intake.v1.internal_pb2 import LeaseRequest
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_common.fields.streams import BULK_SHARE

ANY_SIZE = 2**31 - 1

# Spaced by the golden ratio. Every tenth turn would fall in step with ten lanes, and always go to the same one.
_BULK_TURNS = (turn * (5**0.5 - 1) / 2 % 1 < BULK_SHARE for turn in itertools.count(1))


@dataclass(slots=True)
class Lane:
    account_id: str
    stream: str
    route: str
    waiting: int  # due jobs, counted only as far as this lease could use them
    max_size_bytes: int
    bulk: bool = False
    share: int = 0


@dataclass(frozen=True)
class Room:
    """What a dispatcher can take on."""

    jobs: int
    per_account: int
    accounts: dict[bool, dict[str, int]]  # by whether it is for bulk jobs, then by account
    routes: dict[str, int]
    max_size_bytes: int
    small_only_accounts: list[str]

    @classmethod
    def of(cls, request: LeaseRequest) -> "Room":
        return cls(
            jobs=max(0, request.max_jobs),
            per_account=request.max_jobs_per_account or request.max_jobs,
            accounts={False: dict(request.account_room), True: dict(request.account_bulk_room)},
            routes={**request.route_room, **dict.fromkeys(request.probe_routes, 0)},
            max_size_bytes=ANY_SIZE if request.max_large_bytes > 0 else LARGE_MESSAGE_BYTES,
            small_only_accounts=list(request.small_only_accounts),
        )

    def full_accounts(self, *, bulk: bool) -> list[str]:
        return [account_id for account_id, room in self.accounts[bulk].items() if room <= 0]


def deal(lanes: Sequence[Lane], room: Room) -> list[Lane]:
    """Deals the room out a job at a time, and returns the lanes that got a share.

    Transactional lanes come first, except on bulk's turns. Either kind gets what the other cannot use.
    """
    by_kind, routes = {bulk: dict(each) for bulk, each in room.accounts.items()}, dict(room.routes)

    def deal_one(wanting: deque[Lane]) -> bool:
        while wanting:
            lane = wanting.popleft()
            accounts = by_kind[lane.bulk]
            account_room, route_room = (
                accounts.get(lane.account_id, room.per_account),
                routes.get(lane.route, room.jobs),
            )
            if min(account_room, route_room, lane.waiting - lane.share) > 0:
                accounts[lane.account_id], routes[lane.route] = account_room - 1, route_room - 1
                lane.share += 1
                wanting.append(lane)
                return True
        return False

    bulk = deque(lane for lane in lanes if lane.bulk)
    transactional = deque(lane for lane in lanes if not lane.bulk)
    for _ in range(room.jobs):
        is_bulks_turn = bool(bulk and transactional) and next(_BULK_TURNS)
        first, second = (bulk, transactional) if is_bulks_turn else (transactional, bulk)
        if not (deal_one(first) or deal_one(second)):
            break
    return [lane for lane in lanes if lane.share]
