"""Reads all that a topic holds now, as an onlooker: it joins no group and creates nothing."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from sendy_common.errors import BadRecord
from sendy_common.events import kafka
from sendy_common.events.topics import Topic
from sendy_common.runtime.settings import KafkaSettings

BATCH_EVENTS = 2000


async def read_history(settings: KafkaSettings, topic: Topic) -> AsyncIterator[list[Any]]:
    """In batches, with each key's events in order. A topic that does not exist is empty."""
    consumer = AIOKafkaConsumer(auto_offset_reset="earliest", **kafka.client_options(settings))
    try:
        async with asyncio.timeout(kafka.DEADLINE_SECONDS):
            ends = await _assign(consumer, topic)
        while True:
            async with asyncio.timeout(kafka.DEADLINE_SECONDS):
                payloads = await _next_payloads(consumer, ends)
            if not payloads:
                return
            events = []
            for payload in payloads:
                with suppress(BadRecord):  # someone else wrote to the topic
                    events.append(topic.read(payload))
            yield events
    except (KafkaError, OSError) as error:
        raise kafka.outage(error) from error
    finally:
        await kafka.abandon(consumer)


async def _assign(consumer: Any, topic: Topic) -> dict[TopicPartition, int]:
    """Returns where each partition ends."""
    await consumer.start()
    if topic.name not in await consumer.topics():
        return {}
    consumer.subscribe([topic.name])
    while not consumer.assignment():
        await asyncio.sleep(0.05)
    return dict(await consumer.end_offsets(list(consumer.assignment())))


async def _next_payloads(consumer: Any, ends: dict[TopicPartition, int]) -> list[bytes]:
    while unread := [part for part, end in ends.items() if await consumer.position(part) < end]:
        if fetched := await consumer.getmany(*unread, timeout_ms=1000, max_records=BATCH_EVENTS):
            return [record.value or b"" for records in fetched.values() for record in records]
    return []
