"""Reads the topic of job events as an onlooker: it joins no group and creates nothing."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.errors import KafkaError
from cachetools import LRUCache

from sendy.events.v1.events_pb2 import JobEvent
from sendy_cli.exits import Exit, fail
from sendy_cli.output import note
from sendy_common.errors import BadRecord
from sendy_common.events import read_event
from sendy_common.kafka import TOPIC, abandon, client_options, trouble
from sendy_common.settings import KafkaSettings

REMEMBERED_JOBS = 100_000  # a repeat follows its first copy closely


async def follow(settings: KafkaSettings, *, from_start: bool) -> AsyncGenerator[JobEvent, None]:
    """Each event once, though Kafka may hold it twice."""
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs every try at reconnecting
    consumer = AIOKafkaConsumer(auto_offset_reset="earliest" if from_start else "latest", **client_options(settings))
    sequences: LRUCache[str, int] = LRUCache(REMEMBERED_JOBS)
    try:
        await _subscribe(consumer)
        note(f"Following {TOPIC}. Ctrl-C stops.")
        async for record in consumer:
            try:
                event = read_event(record.value or b"")
            except BadRecord:
                note(f"Offset {record.offset} of partition {record.partition} is not an event.")
                continue
            if event.sequence > sequences.get(event.job_id, 0):
                sequences[event.job_id] = event.sequence
                yield event
    except KafkaError as error:
        fail(Exit.TRY_AGAIN, f"{trouble(error)} at SENDY_KAFKA: {error}")
    finally:
        await abandon(consumer)


async def _subscribe(consumer: Any) -> None:
    await consumer.start()
    if TOPIC not in await consumer.topics():
        fail(Exit.NOT_FOUND, f"Kafka has no topic {TOPIC}. Sendy makes it when it first starts.")
    consumer.subscribe([TOPIC])
    while not consumer.assignment():
        await asyncio.sleep(0.05)
    for partition in consumer.assignment():
        await consumer.position(partition)  # fixes where "now" is, before the user is told that we follow
