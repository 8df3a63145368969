"""Carries committed events from an outbox table to Kafka."""

import asyncio
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import MessageSizeTooLargeError, RecordListTooLargeError

from sendy_common.db.database import Pool
from sendy_common.errors import BadRecord, SendyError
from sendy_common.events import kafka
from sendy_common.events import outbox_store as store
from sendy_common.events.outbox_store import Outbox
from sendy_common.events.set_aside import SetAside
from sendy_common.events.topics import BadEvent
from sendy_common.runtime.cancellation import stray_cancellation_as_error
from sendy_common.runtime.pacing import Pace, Pacer
from sendy_common.runtime.settings import KafkaSettings

MAX_BATCH_BYTES = 2 * 1024 * 1024
KAFKA_SECONDS = 6
PACE = Pace(longest_seconds=0.25, at_per_second=300)

_TOO_LARGE = (MessageSizeTooLargeError, RecordListTooLargeError)


class Relay:
    def __init__(self, db: Pool, settings: KafkaSettings, set_aside: SetAside, outbox: Outbox) -> None:
        self._db = db
        self._outbox = outbox
        self._topic = outbox.topic
        self._settings = settings
        self._set_aside = set_aside
        self._producer: Any = None
        self._pacer = Pacer(PACE)
        self._batch_bytes = MAX_BATCH_BYTES
        self._one_by_one = False  # to find which event, if any, is more than the topic takes

    async def run_once(self) -> bool:
        try:
            with stray_cancellation_as_error():
                more = await self._relay_batch()
        except SendyError:
            raise
        except Exception as error:
            # A batch that a slow Kafka cannot take in time would be repeated for ever, so the next is smaller.
            self._batch_bytes = max(1, self._batch_bytes // 4)
            if isinstance(error, _TOO_LARGE):
                self._one_by_one = True
            # A producer that has met any error may never recover, so it is thrown away.
            await self.close()
            raise kafka.outage(error) from error
        self._batch_bytes = min(MAX_BATCH_BYTES, self._batch_bytes * 2)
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
        async with self._db.transaction() as tx:
            if not await store.become_relay(tx, self._outbox):
                return False
            rows = await store.next_rows(tx, self._outbox, self._batch_bytes)
            if rows:
                async with asyncio.timeout(KAFKA_SECONDS):
                    bad = await self._publish([event for row in rows for event in row["events"]])
                await self._set_aside.keep(bad)
                await store.delete(tx, self._outbox, [row["id"] for row in rows])
        return any(row["more"] for row in rows)

    async def _connect(self) -> None:
        await kafka.ensure_topic(self._settings, self._topic)
        self._producer = AIOKafkaProducer(
            enable_idempotence=True, max_batch_size=256 * 1024, **kafka.client_options(self._settings)
        )
        await self._producer.start()

    async def _publish(self, events: list[bytes]) -> list[BadEvent]:
        """Returns those that can never be published."""
        self._pacer.count(len(events))
        receipts, bad = [], []
        for event in events:
            try:
                if self._one_by_one:
                    await kafka.publish_alone(self._settings, event)
                else:
                    receipts.append(await self._producer.send(self._topic.name, event, self._topic.key(event)))
            except (BadRecord, MessageSizeTooLargeError) as error:
                bad.append(BadEvent(event, str(error)))
        await asyncio.gather(*receipts)
        self._one_by_one = False
        return bad
