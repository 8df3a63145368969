"""Shares one lease among lanes. A lane is one stream of one account, and it is the unit of the queue."""

from collections.abc import Sequence
from dataclasses import dataclass

from sendy.intake.v1.internal_pb2 import LeaseRequest
from sendy_common.limits import LARGE_MESSAGE_BYTES

ANY_SIZE = 2**31 - 1


@dataclass(slots=True)
class Lane:
    account_id: str
    stream: str
    route: str
    waiting: int  # due jobs, counted only as far as this lease could use them
    max_size_bytes: int
    share: int = 0


@dataclass(frozen=True)
class Room:
    """What a dispatcher can take on."""

    jobs: int
    per_account: int
    accounts: dict[str, int]
    routes: dict[str, int]
    max_size_bytes: int
    small_only_accounts: list[str]

    @classmethod
    def of(cls, request: LeaseRequest) -> "Room":
        return cls(
            jobs=max(0, request.max_jobs),
            per_account=request.max_jobs_per_account or request.max_jobs,
            accounts=dict(request.account_room),
            routes={**request.route_room, **dict.fromkeys(request.probe_routes, 0)},
            max_size_bytes=ANY_SIZE if request.max_large_bytes > 0 else LARGE_MESSAGE_BYTES,
            small_only_accounts=list(request.small_only_accounts),
        )

    @property
    def full_accounts(self) -> list[str]:
        return [account_id for account_id, room in self.accounts.items() if room <= 0]


def deal(lanes: Sequence[Lane], room: Room) -> list[Lane]:
    """Deals the room out a job at a time, and returns the lanes that got a share."""
    left, accounts, routes = room.jobs, dict(room.accounts), dict(room.routes)
    wanting = list(lanes)
    while wanting and left:
        dealt = []
        for lane in wanting:
            account_room = accounts.get(lane.account_id, room.per_account)
            route_room = routes.get(lane.route, left)
            if min(left, account_room, route_room, lane.waiting - lane.share) > 0:
                accounts[lane.account_id], routes[lane.route] = account_room - 1, route_room - 1
                lane.share += 1
                left -= 1
                dealt.append(lane)
        wanting = dealt
    return [lane for lane in lanes if lane.share]
