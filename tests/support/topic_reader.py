"""Reads Kafka as a consumer of the operator's would."""

import asyncio

from aiokafka import AIOKafkaConsumer, TopicPartition

from sendy.events.v1.events_pb2 import AccountEvent


def read_topic(stack, name):
    """Every record that the topic holds now."""

    async def read():
        records = []
        servers = stack.env["SENDY_KAFKA"]
        async with AIOKafkaConsumer(name, bootstrap_servers=servers, auto_offset_reset="earliest") as consumer:
            ends = await consumer.end_offsets([TopicPartition(name, n) for n in consumer.partitions_for_topic(name)])
            for partition, end in ends.items():
                while await consumer.position(partition) < end:
                    for fetched in (await consumer.getmany(timeout_ms=500)).values():
                        records += fetched
        return records

    return asyncio.run(read())


def account_events(stack, account_id=None):
    """Each once, however often it was published."""
    events = {}
    for record in read_topic(stack, "sendy.account-events.v1"):
        event = AccountEvent.FromString(record.value)
        assert record.key.decode() == event.account_id
        if account_id in (None, event.account_id):
            events.setdefault(event.id, event)
    return list(events.values())
