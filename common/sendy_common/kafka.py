"""The topic of job events: connecting to it, and consuming it."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError
from google.protobuf.message import DecodeError
from prometheus_client import Gauge

from sendy.events.v1.events_pb2 import JobEvent
from sendy_common.chores import SET_ASIDE
from sendy_common.errors import is_outage, unavailable
from sendy_common.fields import is_id
from sendy_common.logs import log
from sendy_common.process import Process
from sendy_common.settings import KafkaSettings

TOPIC = "sendy.job-events.v1"
RETENTION_MS = 7 * 24 * 3600 * 1000
EVENT_TYPES = (
    "job.queued",
    "job.processing",
    "job.retrying",
    "job.accepted",
    "job.failed",
    "job.accepted_late",
    "job.delayed",
    "job.soft_bounced",
    "job.delivered",
    "job.bounced",
    "job.complained",
)

DEADLINE_SECONDS = 30
MAX_BATCH_EVENTS = 5000
# An idle fetch waits this long at the broker, and returns early when an event comes.
IDLE_FETCH_MS = 5000

LAG = Gauge("sendy_consumer_lag_events", "Events that a consumer has yet to handle.", ["consumer"])


def client_options(settings: KafkaSettings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "bootstrap_servers": settings.kafka,
        "security_protocol": "SSL" if settings.kafka_tls else "PLAINTEXT",
        "request_timeout_ms": 15_000,
    }
    if settings.kafka_tls:
        options["ssl_context"] = ssl.create_default_context(cafile=settings.kafka_ca)
    if settings.kafka_password:
        options["security_protocol"] = "SASL_" + options["security_protocol"]
        options["sasl_mechanism"] = settings.kafka_sasl_mechanism
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = settings.kafka_password.get_secret_value()
    return options


async def ensure_topic(settings: KafkaSettings) -> None:
    """Creates the topic if it is missing, replicated on up to three brokers."""
    admin = AIOKafkaAdminClient(**client_options(settings))
    try:
        await admin.start()
        if TOPIC not in await admin.list_topics():
            copies = min(3, len((await admin.describe_cluster())["brokers"]))
            keep = {"retention.ms": str(RETENTION_MS)}
            await admin.create_topics([NewTopic(TOPIC, settings.kafka_partitions, copies, topic_configs=keep)])
    finally:
        await admin.close()


async def abandon(client: Any) -> None:
    """Stops a producer or consumer, which may otherwise wait for a broker for ever."""
    try:
        with suppress(Exception):
            async with asyncio.timeout(2):
                await client.stop()
    finally:
        connections = client.client if hasattr(client, "client") else client._client
        # Over TLS the timeout can cancel a connection's goodbye, and `close` raises that as if we were cancelled.
        await asyncio.gather(connections.close(), return_exceptions=True)


class EventConsumer:
    """Feeds batches of events to `handle`, which must be safe to repeat.

    With a group, every event is handled at least once by one replica: offsets are committed only after
    `handle` returns. Without one, each replica gets the events from its start onwards.
    """

    def __init__(
        self,
        name: str,
        settings: KafkaSettings,
        handle: Callable[[list[JobEvent]], Awaitable[None]],
        *,
        group: str | None,
        pause_seconds: float,
    ) -> None:
        self._name = name
        self._settings = settings
        self._handle = handle
        self._group = group
        self._pause_seconds = pause_seconds  # between batches: a few large ones cost far less than many small
        self._consumer: Any = None
        self._lag = LAG.labels(name)
        self._set_aside = SET_ASIDE.labels(name)

    def start(self, process: Process) -> None:
        process.exits.push_async_callback(self._disconnect)
        process.chore(self._name, self.run_once, every_seconds=self._pause_seconds)

    async def run_once(self) -> bool:
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                return await self._consume()
        except Exception as error:
            # A new consumer resumes from the last commit.
            await self._disconnect()
            if isinstance(error, KafkaError | OSError):
                raise unavailable(f"Kafka is not answering ({error!r})") from error
            raise

    async def _consume(self) -> bool:
        consumer = self._consumer or await self._connect()
        fetched = await consumer.getmany(timeout_ms=IDLE_FETCH_MS, max_records=MAX_BATCH_EVENTS)
        if not fetched:
            self._lag.set(0)
            return True
        events = [event for records in fetched.values() for record in records if (event := self._decode(record))]
        behind = sum((consumer.highwater(part) or 0) - records[-1].offset - 1 for part, records in fetched.items())
        self._lag.set(behind + len(events))
        await self._handle_good(events)
        if self._group:
            await consumer.commit()
        self._lag.set(behind)
        return bool(behind > MAX_BATCH_EVENTS or len(events) == MAX_BATCH_EVENTS)

    async def _connect(self) -> Any:
        await ensure_topic(self._settings)
        self._consumer = AIOKafkaConsumer(
            TOPIC,
            group_id=self._group,
            enable_auto_commit=False,
            auto_offset_reset="earliest" if self._group else "latest",
            fetch_max_wait_ms=IDLE_FETCH_MS,
            retry_backoff_ms=500,
            metadata_max_age_ms=30_000,
            **client_options(self._settings),
        )
        await self._consumer.start()
        return self._consumer

    async def _disconnect(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer:
            await abandon(consumer)

    def _decode(self, record: Any) -> JobEvent | None:
        with suppress(DecodeError):
            event = JobEvent.FromString(record.value or b"")
            if is_id(event.job_id):
                return event
        self._set_aside.inc()
        log.error("unreadable event set aside", partition=record.partition, offset=record.offset)
        return None

    async def _handle_good(self, events: list[JobEvent]) -> None:
        """Halves a batch that fails until the event at fault stands alone."""
        try:
            await self._handle(events)
        except Exception as error:
            if is_outage(error) or not events:
                raise
            if len(events) == 1:
                self._set_aside.inc()
                log.error("event set aside", event_id=events[0].id, job_id=events[0].job_id, exc_info=error)
                return
            await self._handle_good(events[: len(events) // 2])
            await self._handle_good(events[len(events) // 2 :])
