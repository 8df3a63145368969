"""Puts events on the topic, as the relay does when it repeats itself."""

import asyncio
from datetime import UTC, datetime

from aiokafka import AIOKafkaProducer

from sendy.events.v1.events_pb2 import JobEvent
from sendy_common.events.topics import JOB_EVENTS
from sendy_common.fields import new_id


def made_up_event(kind, **fields):
    usual = {"id": new_id(), "job_id": new_id(), "account_id": new_id(), "sequence": 1, "time": datetime.now(UTC)}
    return JobEvent(type=kind, **usual | fields)


def publish(stack, events, key=None, topic=JOB_EVENTS.name):
    """With a key they all go to one partition, in order, and may be any bytes."""

    async def send():
        async with AIOKafkaProducer(bootstrap_servers=stack.env["SENDY_KAFKA"]) as producer:
            for event in events:
                value = event if isinstance(event, bytes) else event.SerializeToString()
                await producer.send_and_wait(topic, value, (key or event.job_id).encode())

    asyncio.run(send())
