"""A provider's connections, shared among accounts."""

import asyncio
from collections import Counter, deque

from sendy_common.fairness.precedence import bulk_turns

MAX_RESERVE = 8


class Slots:
    """A busy account may take all but a small reserve, so that others can send while the relay hangs on its mail.
    A freed slot goes to the kind of mail whose turn it is, and there to the waiting account that has the fewest."""

    def __init__(self, size: int) -> None:
        self._reserve = min(max(1, size // 12), MAX_RESERVE, size - 1)
        self.most_for_one = size - self._reserve
        self._free = size
        self._in_use: Counter[str] = Counter()
        self._in_use_for_bulk: Counter[str] = Counter()
        # By whether the mail is bulk, then by account.
        self._waiting: dict[bool, dict[str, deque[asyncio.Future[None]]]] = {False: {}, True: {}}
        self._bulk_turns = bulk_turns()

    async def take(self, account_id: str, *, bulk: bool = False) -> None:
        if account_id not in self._waiting[bulk] and self._may_take(account_id) and not (bulk and self._bulk_waits()):
            self._give(account_id, bulk)
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting[bulk].setdefault(account_id, deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release(account_id, bulk=bulk)
            raise

    def release(self, account_id: str, *, bulk: bool = False) -> None:
        self._free += 1
        for in_use in (self._in_use, self._in_use_for_bulk) if bulk else (self._in_use,):
            in_use[account_id] -= 1
            if not in_use[account_id]:
                del in_use[account_id]
        while firsts := self._first_of_each_kind():
            kind = next(self._bulk_turns) if len(firsts) > 1 else True in firsts
            first, waiting = firsts[kind], self._waiting[kind]
            turns = waiting.pop(first)
            turn = turns.popleft()
            if turns:
                waiting[first] = turns  # behind its equals
            if not turn.cancelled():
                self._give(first, kind)
                turn.set_result(None)

    def _first_of_each_kind(self) -> dict[bool, str]:
        """Only accounts that may take a slot now."""
        firsts = {bulk: min(each, key=self._in_use.__getitem__) for bulk, each in self._waiting.items() if each}
        ready = {bulk: account_id for bulk, account_id in firsts.items() if self._may_take(account_id)}
        return ready if False in ready or not self._bulk_waits() else {}

    def _bulk_waits(self) -> bool:
        """While an account's transactional mail waits, the others' bulk mail gets only a reserve's worth out of turn.
        Otherwise a few bulk senders, each entitled to the reserve, would take every slot that comes free."""
        ahead = self._waiting[False]
        return bool(ahead) and self._reserve <= sum(
            count for account_id, count in self._in_use_for_bulk.items() if account_id not in ahead
        )

    def _may_take(self, account_id: str) -> bool:
        """The reserve is for accounts that have less than that, and its last slot for those that have none."""
        in_use = self._in_use[account_id]
        return self._free > (self._reserve if in_use >= self._reserve else min(in_use, 1))

    def _give(self, account_id: str, bulk: bool) -> None:
        self._free -= 1
        self._in_use[account_id] += 1
        if bulk:
            self._in_use_for_bulk[account_id] += 1
