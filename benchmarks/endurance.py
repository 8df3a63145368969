"""Memory over time, and behaviour under far too much."""

import asyncio
import time
from collections import Counter
from dataclasses import replace

import uvloop

from benchmarks import load, rig, usage
from sendy_cli.audit import run_audit
from sendy_deploy.services import SERVICES

SOAK_MINUTES = 10
OVERLOAD_SECONDS = 15


def _memory(stack, peak=False):
    return {name: round(usage.memory_mb(stack.pid(name), peak)) for name in SERVICES}


def soak(sink):
    with rig.sendy(sink) as stack:
        target = rig.warm_target(stack, sink)
        started, minute, sent = time.monotonic(), 0, 0
        while minute < SOAK_MINUTES:
            for kind in (load.Http, load.Smtp, load.HttpBatch):
                rig.throughput(sink, kind, target, 5000)
                sent += 5000
            if time.monotonic() - started > 60 * (minute + 1):
                minute += 1
                print(f"Minute {minute}, {sent:,} sent, MB:", _memory(stack), flush=True)
        print("Peak MB:", _memory(stack, peak=True))


async def _offer(kind, target, count, until, answers, seconds_between):
    """Keeps sending whatever the answer, each connection as soon as it has one."""

    async def work(first):
        client, number = kind(target), first
        try:
            await client.open()
        except load.Refused as refusal:  # the account has its share of connections
            answers[f"{refusal} to a login"] += 1
            client.writer.close()
            return
        while number == first or time.monotonic() < until:
            started = time.monotonic()
            try:
                await client.send(range(number, number + kind.batch))
                answers["taken"] += kind.batch
            except load.Refused as refusal:
                answers[str(refusal)] += kind.batch
            number += kind.batch
            await asyncio.sleep(started + seconds_between - time.monotonic())
        client.writer.close()

    base = int(time.time() * 1000) * 10**10
    await asyncio.gather(*(work(base + n * 10**6) for n in range(count)))


def overload(sink):
    """Mail goes to the simulator, so that a refusal needs no bookkeeping at the sink."""
    with rig.sendy(sink) as stack:
        target = rig.warm_target(stack, sink)
        small = replace(target, recipient="delivered+{}@simulator.test")
        huge = replace(small, text=load.TEXT * (30_000_000 // len(load.TEXT)))
        for name, kind, aim, connections, seconds in (
            ("HTTP, 2,000 connections", load.Http, small, 2000, OVERLOAD_SECONDS),
            ("HTTP batches, 10,000 jobs a second", load.HttpBatch, small, 400, OVERLOAD_SECONDS),
            ("SMTP, 900 connections", load.Smtp, small, 900, OVERLOAD_SECONDS),
            ("HTTP, 50 at 30 MB", load.Http, huge, 50, 3),
            ("SMTP, 50 at 30 MB", load.Smtp, huge, 50, 3),
        ):
            answers, started = Counter(), time.monotonic()
            uvloop.run(_offer(kind, aim, connections, started + seconds, answers, 4 if kind.batch > 1 else 0))
            took = time.monotonic() - started
            rig.settle(stack)
            print(f"{name}: {dict(answers)} in {took:.0f} s; drained {time.monotonic() - started - took:.0f} s later")
        print("Peak MB:", _memory(stack, peak=True), "Envoy", round(usage.memory_mb(stack.pid("envoy"), peak=True)))
        print(f"Afterwards: {rig.throughput(sink, load.Http, target, 3000):.0f} a second")
        print("Audit:", run_audit(stack.admin), "Restarts:", (stack.data / "output.txt").read_text().count("restarted"))
