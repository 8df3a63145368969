"""A whole Sendy that relays to the sink, and the measurement that all benchmarks share."""

import tempfile
import time
from contextlib import contextmanager

import uvloop

from benchmarks import load, usage
from tests.support.account import ok
from tests.support.stack import Stack
from tests.support.waiting import eventually


@contextmanager
def sendy(sink, concurrency=50, command=None):
    with (
        tempfile.TemporaryDirectory(prefix="sendy-bench-") as data,
        Stack(
            data,
            sendy=command,
            providers=f"smtp://127.0.0.1:{sink.port}?concurrency={concurrency}",
            webhook_allow_networks="127.0.0.1/32",
        ) as stack,
    ):
        yield stack


def target_of(account):
    stack = account.stack
    return load.Target(account.domain, stack.port("smtp"), stack.port("api"), account.key)


def warm_target(stack, sink):
    target = target_of(stack.new_account(credits=100_000_000))
    throughput(sink, load.Http, target, 2000)
    settle(stack)
    return target


def throughput(sink, kind, target, count, *, connections=None):
    """Messages a second, from the first submission to the last message at the sink."""
    numbers = sink.take_numbers(count)
    _, repeats, signatures = sink.counts
    started = uvloop.run(load.flood(kind, target, numbers, connections))
    rate = count / (sink.wait_for(numbers) - started)
    assert sink.counts[1] == repeats, "A message was delivered twice"
    assert sink.counts[2] - signatures == count, "The wrong number of messages was signed"
    return rate


def settle(stack, linger_seconds=1):
    """Waits until Sendy has done all that the last run left it, so that the next run pays for none of it."""
    eventually(lambda: not any(ok(stack.admin.get("/queue")).values()), seconds=600, every=0.25)
    time.sleep(linger_seconds)


def throughput_with_costs(stack, sink, kind, target, count, connections=None):
    """Also returns the milliseconds of CPU that a message cost in each process."""

    def cpu():
        return usage.cpu_by_part(stack) | {
            "(sink)": usage.cpu_seconds(sink.process.pid),
            "(senders)": time.process_time(),
        }

    before = cpu()
    rate = throughput(sink, kind, target, count, connections=connections)
    settle(stack)
    return rate, {name: (seconds - before[name]) * 1000 / count for name, seconds in cpu().items()}
