"""Each account's quota of the calls that one process has in hand."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from sendy_common.fairness.quotas import Quota, Turns

# Requests above this get their own connection from Envoy to intake, and only a few may be there at once.
LARGE_REQUEST_BYTES = 1024 * 1024

# One account can have half of each.
MAX_CALLS = 4000
MAX_LARGE_CALLS = 8
MAX_BYTES = 400 * 1024 * 1024
ASSURED_CALLS = 20
# Sends are gathered into batches. Any other call may need a database connection to itself.
OTHER_CALLS_AT_A_TIME = 8


class CallQuotas:
    def __init__(self) -> None:
        self._calls = Quota("calls", MAX_CALLS, ASSURED_CALLS)
        self._large_calls = Quota("large calls", MAX_LARGE_CALLS, 0)
        self._bytes = Quota("request bytes", MAX_BYTES, LARGE_REQUEST_BYTES)
        self._turns = Turns(OTHER_CALLS_AT_A_TIME)

    @asynccontextmanager
    async def of(self, account_id: str, size_bytes: int, *, submits: bool) -> AsyncIterator[None]:
        """Raises `unavailable` if the account has used its quota. Services and the operator have none."""
        if not account_id:
            yield
            return
        large = self._large_calls.take(account_id, 1) if size_bytes > LARGE_REQUEST_BYTES else nullcontext()
        with self._calls.take(account_id, 1), large, self._bytes.take(account_id, size_bytes):
            async with nullcontext() if submits else self._turns.of(account_id):
                yield
