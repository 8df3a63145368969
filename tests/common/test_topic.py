"""Creating and consuming a topic, on the stack's own broker."""

import asyncio
import uuid

import pytest
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from prometheus_client import REGISTRY

from sendy_common.errors import BadRecord, SendyError, unavailable
from sendy_common.events import kafka
from sendy_common.events.topics import JOB_EVENTS
from sendy_common.runtime.settings import KafkaSettings
from tests.support.topic import made_up_event, publish


@pytest.fixture
def settings(stack):
    return KafkaSettings(kafka=stack.env["SENDY_KAFKA"], kafka_partitions=8)


def named(name):
    return JOB_EVENTS._replace(name=name)


@pytest.fixture
def own_topic(settings):
    name = f"test-{uuid.uuid4().hex}"
    asyncio.run(kafka.ensure_topic(settings, named(name)))
    return name


async def consume_until(consumer, done):
    """Returns the failures on the way."""
    failures = []
    try:
        async with asyncio.timeout(90):
            while not done():
                try:
                    await consumer.run_once()
                except Exception as error:
                    failures.append(error)
    finally:
        await consumer.disconnect()
    return failures


def test_a_refusal_to_create_the_topic_is_given_in_kafkas_own_words(stack, account, settings):
    stack.kafka_events(account.send_job(), 1)  # so the real topic exists

    with pytest.raises(SendyError, match=r"refuses to create the topic .* collides with .*sendy\.job-events\.v1"):
        asyncio.run(kafka.ensure_topic(settings, named(JOB_EVENTS.name.replace(".", "_"))))


def test_a_new_topic_has_its_own_minimum_of_copies_in_sync(settings, own_topic):
    async def own_configs():
        admin = AIOKafkaAdminClient(**kafka.client_options(settings))
        try:
            await admin.start()
            while own_topic not in await admin.list_topics():
                await asyncio.sleep(0.05)
            [reply] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, own_topic)])
        finally:
            await admin.close()
        [resource] = reply.to_object()["resources"]
        entries = resource["config_entries"]
        return {each["config_names"]: each["config_value"] for each in entries if each["config_source"] == 1}

    assert asyncio.run(own_configs()) == {"min.insync.replicas": "1", "retention.ms": "604800000"}


def test_no_event_is_passed_over_until_it_is_handled_or_safely_set_aside(stack, settings, own_topic):
    troubled, poison = made_up_event("job.accepted"), made_up_event("job.accepted")
    publish(stack, [troubled, poison], key="one partition", topic=own_topic)
    bugs, outages = [KeyError("bug")] * 4, [unavailable("The database is not answering")]
    handled, kept, stalled = set(), [], []

    def stalled_seconds():
        return REGISTRY.get_sample_value("sendy_consumer_stalled_seconds", {"consumer": own_topic})

    async def handle(events):
        stalled.append(stalled_seconds())
        if troubled in events and bugs:
            raise bugs.pop()
        if poison in events:
            raise BadRecord("Poison.")
        handled.update(event.id for event in events)

    async def set_aside(events):
        if outages:
            raise outages.pop()
        kept.extend(events)

    consumer = kafka.EventConsumer(
        own_topic, settings, handle, group=own_topic, pause_seconds=0, set_aside=set_aside, topic=named(own_topic)
    )
    failures = asyncio.run(consume_until(consumer, lambda: kept))
    assert {KeyError, SendyError} <= set(map(type, failures))
    assert (handled, kept) == ({troubled.id}, [(poison.SerializeToString(), "Poison.")])
    assert stalled[-1] > 0 and stalled_seconds() == 0


def test_a_backlog_of_large_events_is_read_in_batches_that_are_bounded_in_bytes(stack, settings, own_topic):
    publish(stack, [made_up_event("job.queued", recipient="x" * 200_000) for _ in range(40)], topic=own_topic)
    batches = []

    async def handle(events):
        batches.append([event.ByteSize() for event in events])

    consumer = kafka.EventConsumer(
        own_topic, settings, handle, group=own_topic, pause_seconds=0, topic=named(own_topic)
    )
    asyncio.run(consume_until(consumer, lambda: sum(map(len, batches)) >= 40))
    assert max(map(sum, batches)) <= kafka.MAX_BATCH_BYTES
