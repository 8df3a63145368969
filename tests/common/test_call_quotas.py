"""One account's calls never use up the room of another's."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from sendy_common.errors import SendyError
from sendy_common.rpc.call_quotas import MAX_CALLS, MAX_LARGE_CALLS, OTHER_CALLS_AT_A_TIME, CallQuotas

MB = 1024 * 1024


async def fill(held, shares, account_id, size_bytes):
    """Returns how many sends were let in."""
    for count in range(MAX_CALLS + 1):
        try:
            await held.enter_async_context(shares.of(account_id, size_bytes, submits=True))
        except SendyError as error:
            assert error.name == "unavailable"
            return count
    return None


@pytest.mark.parametrize(("size_bytes", "share"), [(4096, 2000), (MB, 200), (40 * MB, MAX_LARGE_CALLS // 2)])
def test_an_account_gets_half_of_the_room_and_gets_it_back(size_bytes, share):
    async def main():
        shares = CallQuotas()
        for _ in range(2):
            async with AsyncExitStack() as held:
                assert await fill(held, shares, "busy", size_bytes) == share
                assert await fill(held, shares, "other", size_bytes) == share // 2

    asyncio.run(main())


def test_an_accounts_look_ups_take_turns_while_its_sends_and_others_calls_go_on():
    shares, entered = CallQuotas(), []

    async def call(account_id, submits):
        async with shares.of(account_id, 0, submits=submits):
            entered.append((account_id, submits))
            await asyncio.Event().wait()

    async def main():
        calls = [*[("busy", False)] * 50, ("busy", True), ("other", False)]
        tasks = [asyncio.create_task(call(*each)) for each in calls]
        await asyncio.sleep(0)
        assert entered == [*calls[:OTHER_CALLS_AT_A_TIME], *calls[-2:]]
        for task in tasks:
            task.cancel()

    asyncio.run(main())
