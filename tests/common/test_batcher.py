import asyncio

import pytest

from sendy_common.errors import SendyError, unavailable
from sendy_common.fairness.batcher import MAX_LULL_WAITS, Batcher
from tests.support.virtual_time import run_in_virtual_time


def run(items, fail=lambda batch: None, **options):
    """Submits the first item, and the rest while it is in flight."""
    batches = []

    async def handle(batch):
        batches.append(batch)
        await asyncio.sleep(0)
        if error := fail(batch):
            raise error
        return [item * 2 for item in batch]

    async def main():
        batcher = Batcher(handle, **options)
        first = batcher.submit(items[0])
        await asyncio.sleep(0)
        return await asyncio.gather(first, *map(batcher.submit, items[1:]), return_exceptions=True)

    return asyncio.run(main()), batches


def test_a_lone_item_goes_at_once_and_the_rest_gather_up_to_the_limit():
    assert run([1, 2, 3, 4, 5], max_batch_weight=3) == ([2, 4, 6, 8, 10], [[1], [2, 3, 4], [5]])


def test_one_bad_item_does_not_fail_its_neighbours():
    bad = ValueError()
    assert run([1, 2, 3, 4], lambda batch: 3 in batch and bad)[0] == [2, 4, bad, 8]


def test_an_outage_fails_the_batch_without_trying_each_item():
    outage = unavailable("Away")
    assert run([1, 2, 3], lambda batch: 3 in batch and outage) == ([2, outage, outage], [[1], [2, 3]])


def test_a_full_queue_refuses():
    with pytest.raises(SendyError, match="overloaded"):
        run([1, 2, 3, 4], max_waiting_weight=2)


def test_accounts_take_turns_and_one_accounts_full_queue_refuses_no_other():
    by_parity = {"account_of": lambda item: str(item % 2), "max_batch_weight": 3, "max_waiting_weight": 4}
    assert run([0, 2, 4, 6, 8, 1], **by_parity)[1] == [[0], [2, 1, 4], [6, 8]]


def handler_that_takes(seconds):
    """Also returns the list in which it notes each batch's size."""
    sizes = []

    async def handle(batch):
        sizes.append(len(batch))
        await asyncio.sleep(seconds)
        return batch

    return handle, sizes


def test_callers_that_send_again_when_answered_come_together_in_one_batch():
    handle, sizes = handler_that_takes(0.02)

    async def main():
        batcher = Batcher(handle, regroup_seconds=0.008)

        async def send(think_seconds):
            for _ in range(4):
                await asyncio.sleep(think_seconds)
                await batcher.submit(0)

        await asyncio.gather(*(send(0.001 * caller) for caller in range(1, 6)))

    run_in_virtual_time(main)
    assert sizes == [1, 5, 5, 5, 4]


def test_a_flood_that_comes_one_by_one_is_gathered_for_a_bounded_time():
    handle, sizes = handler_that_takes(0.0015)

    async def main():
        batcher, answers = Batcher(handle, lull_seconds=0.004), []
        for item in range(100):
            answers.append(batcher.submit(item))
            await asyncio.sleep(0.001)
        assert await asyncio.gather(*answers) == list(range(100))

    run_in_virtual_time(main)
    assert sizes[0] == 1 and len(sizes) <= 4 and max(sizes) <= 4 * MAX_LULL_WAITS + 3


def test_a_lone_caller_never_waits_for_others():
    async def handle(batch):
        return batch

    async def main():
        batcher, loop = Batcher(handle, regroup_seconds=60, lull_seconds=60), asyncio.get_running_loop()
        started = loop.time()
        for item in range(3):
            await batcher.submit(item)
        return loop.time() - started

    assert run_in_virtual_time(main) < 1
