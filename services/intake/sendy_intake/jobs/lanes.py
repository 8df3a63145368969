"""Deals one lease out among lanes. A lane is one stream of one account, and it is the unit of the queue."""

from collections.abc import Sequence
from dataclasses import dataclass

from sendy.intake.v1.internal_pb2 import LeaseRequest
from sendy_common.fairness.precedence import FairQueue, bulk_turns
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES

ANY_SIZE = 2**31 - 1

_BULK_TURNS = bulk_turns()


@dataclass(slots=True)
class Lane:
    account_id: str
    stream: str
    route: str
    waiting: int  # due jobs, counted only as far as this lease could use them
    max_size_bytes: int
    bulk: bool = False
    dealt: int = 0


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
    """Deals the room out a job at a time, and returns the lanes that got some."""
    accounts, routes = {bulk: dict(each) for bulk, each in room.accounts.items()}, dict(room.routes)
    wanting: FairQueue[Lane] = FairQueue(_BULK_TURNS)
    for lane in lanes:
        wanting.add(lane, lane.account_id, lane.stream, bulk=lane.bulk)
    left = room.jobs
    while left > 0 and (turn := wanting.pop()):
        account_room = accounts[turn.bulk].get(turn.account_id, room.per_account)
        route_room = routes.get(turn.route, room.jobs)
        if min(account_room, route_room) > 0:
            accounts[turn.bulk][turn.account_id], routes[turn.route] = account_room - 1, route_room - 1
            turn.dealt += 1
            left -= 1
            if turn.dealt < turn.waiting:
                wanting.add(turn, turn.account_id, turn.stream, bulk=turn.bulk)
    return [lane for lane in lanes if lane.dealt]
