"""Transactional and bulk mail at one provider that takes 20 messages a second."""

import tempfile
import time

from benchmarks.neighbours.bystander import Bystander
from benchmarks.targets import judged
from tests.support.account import ok
from tests.support.stack import Stack

RATE = 20
BULK_JOBS = 800
FLOOD_JOBS = 600
WATCH_SECONDS = 5
FLOOD_SECONDS = 15


def priority(sink):
    with (
        tempfile.TemporaryDirectory(prefix="sendy-bench-") as data,
        Stack(data, providers=f"smtp://127.0.0.1:{sink.port}?rate={RATE}") as stack,
    ):
        own, other = Bystander(stack, sink), Bystander(stack, sink)
        ok(own.account.api.post("/streams", json={"name": "digest", "kind": "bulk"}))
        bulk = _queue(sink, own.account, BULK_JOBS, "digest")
        sink.wait_until_arrived(bulk[:1], 30)
        print(f"Transactional mail behind {BULK_JOBS} bulk jobs, at rate={RATE}, to the provider:")
        for name, sender in (("  of the same account", own), ("  of another account", other)):
            with sender.watching(name):
                time.sleep(WATCH_SECONDS)

        flood = _queue(sink, own.account, FLOOD_JOBS, "default")
        start = time.monotonic() + 2  # past the bulk jobs that the dispatcher already held
        time.sleep(2 + FLOOD_SECONDS)
        moved, ahead = (sum(sink.arrivals[number] > start for number in numbers) for numbers in (bulk, flood))
        assert not all(sink.arrivals[number] for number in flood), "The flood ran out, so bulk mail had no rival"
        share = moved / (moved + ahead)
        print(f"Under a transactional flood, bulk got {moved} of {moved + ahead} sends: {share:.0%}", end=" ")
        print(judged(0.07 < share < 0.15))


def _queue(sink, account, count, stream):
    numbers = sink.take_numbers(count)
    groups = (numbers[at : at + 50] for at in range(0, count, 50))
    batch = [account.email(to=[f"r{number}@example.org" for number in group], stream=stream) for group in groups]
    ok(account.post(batch, path="/emails/batch"), 202)
    return numbers
