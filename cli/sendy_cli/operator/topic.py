"""Reads the topics of events as an onlooker: it joins no group and creates nothing."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Sequence
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.errors import KafkaError
from cachetools import LRUCache

from sendy.events.v1.events_pb2 import JobEvent
from sendy_cli.exits import Exit, fail
from sendy_cli.output import note
from sendy_common.errors import BadRecord
from sendy_common.events.kafka import abandon, client_options, trouble
from sendy_common.events.topics import JOB_EVENTS, Event, Topic
from sendy_common.runtime.settings import KafkaSettings

REMEMBERED = 100_000  # a repeat follows its first copy closely


async def follow(
    settings: KafkaSettings, *, from_start: bool, topics: Sequence[Topic] = (JOB_EVENTS,)
) -> AsyncGenerator[Event, None]:
    """Each event once, though Kafka may hold it twice."""
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs every try at reconnecting
    consumer = AIOKafkaConsumer(auto_offset_reset="earliest" if from_start else "latest", **client_options(settings))
    sequences: LRUCache[str, int] = LRUCache(REMEMBERED)
    by_name = {topic.name: topic for topic in topics}
    try:
        await _subscribe(consumer, list(by_name))
        note(f"Following {' and '.join(by_name)}. Ctrl-C stops.")
        async for record in consumer:
            try:
                event = by_name[record.topic].read(record.value or b"")
            except BadRecord:
                note(f"Offset {record.offset} of partition {record.partition} of {record.topic} is not an event.")
                continue
            about, sequence = (event.job_id, event.sequence) if isinstance(event, JobEvent) else (event.id, 1)
            if sequence > sequences.get(about, 0):
                sequences[about] = sequence
                yield event
    except KafkaError as error:
        fail(Exit.TRY_AGAIN, f"{trouble(error)} at SENDY_KAFKA: {error}")
    finally:
        await abandon(consumer)


async def _subscribe(consumer: Any, names: list[str]) -> None:
    await consumer.start()
    if missing := set(names) - await consumer.topics():
        fail(Exit.NOT_FOUND, f"Kafka has no topic {min(missing)}. Sendy makes it when it first starts.")
    consumer.subscribe(names)
    while {partition.topic for partition in consumer.assignment()} != set(names):
        await asyncio.sleep(0.05)
    for partition in consumer.assignment():
        await consumer.position(partition)  # fixes the starting offsets before the user is told that it is following
