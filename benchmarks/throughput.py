"""Postfix and Sendy in turns, on the same messages."""

import math
import os
import shutil
from collections import defaultdict
from statistics import median

from benchmarks import load, rig
from benchmarks.postfix import Postfix

WAYS_IN = {"SMTP": load.Smtp, "HTTP": load.Http, "HTTP batches": load.HttpBatch}
BASELINE = "Postfix with OpenDKIM"
SLOW_CONCURRENCY = 400
HAS_POSTFIX = os.geteuid() == 0 and shutil.which("postfix") and shutil.which("opendkim")


def against_postfix(sink, rounds=3, count=8000):
    rates, costs = defaultdict(list), defaultdict(lambda: defaultdict(list))
    with rig.sendy(sink) as stack:
        target = rig.warm_target(stack, sink)
        for _ in range(rounds):
            for name, signed in ((BASELINE, True), ("Postfix, unsigned", False)):
                if not HAS_POSTFIX:
                    break
                with Postfix(sink.port, signed=signed) as postfix:
                    rig.throughput(sink, load.Smtp, postfix.target, 300, signed=signed)
                    rates[name].append(rig.throughput(sink, load.Smtp, postfix.target, count // 2, signed=signed))
            for way, kind in WAYS_IN.items():
                rate, cost = rig.throughput_with_costs(stack, sink, kind, target, count)
                rates[f"Sendy, {way}"].append(rate)
                for part, milliseconds in (cost | {"total": sum(cost.values())}).items():
                    costs[part][way].append(milliseconds)
    if not HAS_POSTFIX:
        print("To compare with Postfix, run as root after `apt-get install postfix opendkim`.")
    baseline = median(rates[BASELINE]) if HAS_POSTFIX else math.nan
    print(f"{'messages a second':24}{'median':>8}{'ratio':>7}  runs")
    for name, runs in rates.items():
        print(f"{name:24}{median(runs):8.0f}{median(runs) / baseline:7.2f}  {[round(r) for r in runs]}")
    print(f"\n{'ms of CPU a message':24}" + "".join(f"{way:>14}" for way in WAYS_IN))
    for part, by_way in costs.items():
        print(f"{part:24}" + "".join(f"{median(runs):14.2f}" for runs in by_way.values()))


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
