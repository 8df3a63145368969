"""Carries committed events from the outbox to Kafka."""

import asyncio
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, MessageSizeTooLargeError
from google.protobuf.message import DecodeError

from sendy.events.v1.events_pb2 import JobEvent
from sendy_common import kafka
from sendy_common.chores import SET_ASIDE
from sendy_common.database import Database
from sendy_common.errors import unavailable
from sendy_common.logs import log
from sendy_common.pacing import Pacer
from sendy_common.settings import KafkaSettings
from sendy_intake.jobs import outbox_store as store

BATCH_ROWS = 100
KAFKA_SECONDS = 6

_set_aside = SET_ASIDE.labels("relay")


class Relay:
    def __init__(self, db: Database, settings: KafkaSettings) -> None:
        self._db = db
        self._settings = settings
        self._producer: Any = None
        self._pacer = Pacer(0.15, at_per_second=2000)

    async def run_once(self) -> bool:
        try:
            more = await self._relay_batch()
        except Exception as error:
            # A producer that has met any error may never recover, so it is thrown away.
            await self.close()
            if isinstance(error, KafkaError | OSError):
                raise unavailable(f"Kafka is not answering ({error!r})") from error
            raise
        if not more:
            await self._pacer.pause()
        return more

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            await kafka.abandon(producer)

    async def _relay_batch(self) -> bool:
        if self._producer is None:
            await asyncio.wait_for(self._connect(), KAFKA_SECONDS)
        async with self._db.send_path.transaction() as tx:
            rows = await store.oldest(tx, BATCH_ROWS) if await store.become_relay(tx) else []
            if rows:
                try:
                    async with asyncio.timeout(KAFKA_SECONDS):
                        await self._publish([event for row in rows for event in row["events"]])
                except OSError as error:  # which the transaction would blame on Postgres
                    raise KafkaError(repr(error)) from error
                await store.delete(tx, [row["id"] for row in rows])
        return len(rows) == BATCH_ROWS

    async def _connect(self) -> None:
        await kafka.ensure_topic(self._settings)
        self._producer = AIOKafkaProducer(
            enable_idempotence=True, max_batch_size=256 * 1024, **kafka.client_options(self._settings)
        )
        await self._producer.start()

    async def _publish(self, events: list[bytes]) -> None:
        self._pacer.count(len(events))
        receipts = []
        for event in events:
            try:
                key = JobEvent.FromString(event).job_id.encode()
                receipts.append(await self._producer.send(kafka.TOPIC, event, key))
            except (DecodeError, MessageSizeTooLargeError) as error:
                _set_aside.inc()
                log.error("event set aside", cause=repr(error))
        await asyncio.gather(*receipts)
