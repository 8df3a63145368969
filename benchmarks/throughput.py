"""Postfix and Sendy in turns, on the same messages."""

import math
import os
import shutil
import time
from collections import defaultdict
from statistics import median

import uvloop

from benchmarks import load, rig, usage
from benchmarks.postfix import Postfix
from tests.support.account import ok
from tests.support.waiting import eventually

# The sender, its connections, and how many messages make a turn. Postfix takes SMTP on as many connections.
LOADS = {
    "SMTP, 1": (load.Smtp, 1, 1000),
    "SMTP, 5": (load.Smtp, 5, 2000),
    "SMTP, 20": (load.Smtp, 20, 3000),
    "SMTP, 50": (load.Smtp, 50, 4000),
    "HTTP, 50": (load.Http, 50, 4000),
    "batches, 20": (load.HttpBatch, 20, 6000),
}
SLOW_CONCURRENCY = 400
STEADY_PER_SECOND = 100
EVENTS_A_MESSAGE = 3  # queued, processing and accepted
HAS_POSTFIX = os.geteuid() == 0 and shutil.which("postfix") and shutil.which("opendkim")
NO_POSTFIX = "To compare with Postfix, run as root after `apt-get install postfix opendkim`."


def against_postfix(sink, rounds=3):
    rates, costs = defaultdict(list), defaultdict(lambda: defaultdict(list))
    postfix_rates = defaultdict(list)
    with rig.sendy(sink) as stack:
        target = rig.warm_target(stack, sink)
        for _ in range(rounds):
            for connections, rate in _postfix_turn(sink) if HAS_POSTFIX else ():
                postfix_rates[connections].append(rate)
            for name, (kind, connections, count) in LOADS.items():
                rate, cost = rig.throughput_with_costs(stack, sink, kind, target, count, connections)
                rates[name].append(rate)
                for part, milliseconds in (cost | {"total": sum(cost.values())}).items():
                    costs[part][name].append(milliseconds)
    if not HAS_POSTFIX:
        print(NO_POSTFIX)
    print(f"{'messages a second':20}{'Sendy':>7}{'Postfix':>9}{'ratio':>7}  runs")
    for name, (kind, connections, _) in LOADS.items():
        theirs = postfix_rates[connections if kind is load.Smtp else load.CONNECTIONS]
        ours, baseline = median(rates[name]), median(theirs or [math.nan])
        runs = " against ".join(str([round(rate) for rate in each]) for each in (rates[name], theirs))
        print(f"{name:20}{ours:7.0f}{baseline:9.0f}{ours / baseline:7.2f}  {runs}")
    print(f"\n{'ms of CPU a message':20}" + "".join(f"{name:>13}" for name in LOADS))
    for part, by_load in costs.items():
        print(f"{part:20}" + "".join(f"{median(runs):13.2f}" for runs in by_load.values()))


def _postfix_turn(sink):
    with Postfix(sink.port) as postfix:
        rig.throughput(sink, load.Smtp, postfix.target, 300)
        for kind, connections, count in LOADS.values():
            if kind is load.Smtp:
                yield connections, rig.throughput(sink, kind, postfix.target, count // 2, connections=connections)


def steady_cost(sink, count=2000):
    """The whole machine's CPU, so nothing else may run on it."""

    def milliseconds(target):
        numbers, before = sink.take_numbers(count), usage.machine_seconds()
        uvloop.run(load.steady(load.Smtp, target, numbers, STEADY_PER_SECOND))
        sink.wait_for(numbers)
        time.sleep(1)  # for what follows the last arrival
        return (usage.machine_seconds() - before) * 1000 / count

    print(f"The machine's CPU for a message, at {STEADY_PER_SECOND} a second by SMTP")
    if HAS_POSTFIX:
        with Postfix(sink.port) as postfix:
            rig.throughput(sink, load.Smtp, postfix.target, 300)
            print(f"Postfix with OpenDKIM: {milliseconds(postfix.target):.1f} ms")
    else:
        print(NO_POSTFIX)
    with rig.sendy(sink) as stack:
        target = rig.warm_target(stack, sink)
        before = usage.cpu_by_part(stack)
        total = milliseconds(target)
        parts = {
            name: round((used - before[name]) * 1000 / count, 2) for name, used in usage.cpu_by_part(stack).items()
        }
        print(f"Sendy: {total:.1f} ms", parts)


def with_webhook(sink, count=3000):
    with rig.sendy(sink) as stack:
        plain, account = rig.warm_target(stack, sink), stack.new_account(credits=100_000)
        ok(account.api.post("/webhooks", json={"url": sink.hook_url}))
        without, rates, post_rates = [], [], []
        for _ in range(3):
            without.append(rig.throughput(sink, load.Http, plain, count))
            rig.settle(stack)
            started, wanted = time.monotonic(), sink.posts.value + EVENTS_A_MESSAGE * count
            rates.append(rig.throughput(sink, load.Http, rig.target_of(account), count))
            eventually(lambda wanted=wanted: sink.posts.value >= wanted, seconds=600)
            post_rates.append(count / (time.monotonic() - started))
            rig.settle(stack)
    print(f"By HTTP with an endpoint for every event: {median(rates):.0f} a second to the provider,")
    print(f"{median(post_rates):.0f} until the last post, against {median(without):.0f} with no endpoint")
    print(f"That is {median(post_rates) / median(without):.0%} of the rate with none. The target is 60%.")


def slow_provider(sink, count=6000):
    with rig.sendy(sink, SLOW_CONCURRENCY) as stack:
        target = rig.warm_target(stack, sink)
        rates = defaultdict(list)
        for delay in (0, 0.2) * 2:
            sink.delay_seconds.value = delay
            rates[delay].append(rig.throughput(sink, load.Http, target, count))
            rig.settle(stack)
    sink.delay_seconds.value = 0
    quick, slow = (median(runs) for runs in rates.values())
    print(f"A provider that takes 200 ms: {slow:.0f} a second, {slow / quick:.0%} of the {quick:.0f} with no delay")
