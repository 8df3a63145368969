"""Puts events on the topic, as the relay does when it repeats itself."""

import asyncio

from aiokafka import AIOKafkaProducer

from sendy_common.kafka import TOPIC


def publish(stack, events):
    async def send():
        async with AIOKafkaProducer(bootstrap_servers=stack.env["SENDY_KAFKA"]) as producer:
            for event in events:
                await producer.send_and_wait(TOPIC, event.SerializeToString(), event.job_id.encode())

    asyncio.run(send())
