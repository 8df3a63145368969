"""A small send's way to the provider, beside each abuse."""

import asyncio
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from aiokafka import AIOKafkaConsumer, TopicPartition

from benchmarks import rig
from benchmarks.neighbours.bystander import Bystander
from tests.support import abuses
from tests.support.account import ok
from tests.support.waiting import eventually

TOPIC = "sendy.job-events.v1"
WATCH_SECONDS = 6


def beside_each_abuse(sink, scale):
    with rig.sendy(sink) as stack:
        bystander = Bystander(stack, sink)
        print("Another account's small sends, to the provider. The target is none refused, and 2 s.")
        _without_credit(stack, bystander, scale)
        for abuse in (*abuses.TROUBLED_RECIPIENTS, *abuses.COSTLY_REQUESTS, abuses.huge_reply):
            with _abuser(stack, sink) as account:
                request = abuse(account, scale)
                with bystander.watching(abuse.__name__) as notes:
                    status = request.send(account)
                    _watch(account)
                    notes.append(f"(it got {status}, and made {_job_count(account):,} jobs)")
        with _abuser(stack, sink) as account:
            _while_kafka_is_slow(account, bystander, scale)


@contextmanager
def _abuser(stack, sink):
    """An account whose leftovers are gone before the next measurement."""
    account = stack.new_account(1_000_000)
    sink.hanging.value = True
    yield account
    sink.hanging.value = False

    def purged():
        ok(stack.admin.post(f"/accounts/{account.id}/purge"))
        return not account.credits()["reserved"]

    eventually(purged, seconds=300, every=1)
    rig.settle(stack)


def _watch(account):
    """For a while, or until its jobs have ended."""
    deadline = time.monotonic() + WATCH_SECONDS
    eventually(lambda: time.monotonic() > deadline or not account.credits()["reserved"], every=0.5)


def _job_count(account):
    return account.stack.sql("intake", "SELECT count(*) FROM jobs WHERE account_id = $1", account.id)[0][0]


def _without_credit(stack, bystander, scale):
    account = stack.new_account(credits=0)
    request = abuses.full_batch(account, scale)

    def retry(key):
        deadline, statuses = time.monotonic() + WATCH_SECONDS, Counter()
        while time.monotonic() < deadline:
            statuses[request.send(account, key)] += 1
        return statuses

    with bystander.watching("full_batch, with no credit") as notes, ThreadPoolExecutor() as pool:
        notes.append(f"(it got {dict(sum(pool.map(retry, 'abcd'), Counter()))})")


def _while_kafka_is_slow(account, bystander, scale):
    stack = account.stack

    def repeats():
        return asyncio.run(_published(stack)) - stack.sql("intake", "SELECT count(*) FROM job_events")[0][0]

    request, before = abuses.heavy_events(account, scale), repeats()
    with bystander.watching("heavy_events, Kafka slow") as notes:
        with stack.frozen("kafka"):
            statuses = Counter(request.send(account) for _ in range(10))
        started = time.monotonic()
        while ok(stack.admin.get("/queue"))["unpublished_events"] > 100:  # the bystander's own keep coming
            assert time.monotonic() - started < 300, "The outbox does not drain"
            with stack.frozen("kafka"):
                time.sleep(0.5)
            time.sleep(0.5)
        notes.append(f"(it got {dict(statuses)}, and the outbox drained in {time.monotonic() - started:.0f} s)")
    eventually(lambda: not ok(stack.admin.get("/queue"))["unpublished_events"])
    print(f"{'':28} {repeats() - before:,} events reached Kafka again")


async def _published(stack):
    async with AIOKafkaConsumer(TOPIC, bootstrap_servers=stack.env["SENDY_KAFKA"]) as consumer:
        partitions = [TopicPartition(TOPIC, n) for n in consumer.partitions_for_topic(TOPIC)]
        return sum((await consumer.end_offsets(partitions)).values())
