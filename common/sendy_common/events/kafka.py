"""Kafka: connecting to it, and consuming a topic of events."""

import asyncio
import ssl
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from prometheus_client import Gauge

from sendy_common.errors import BadRecord, SendyError, is_outage, is_unavailable, unavailable
from sendy_common.events.topics import JOB_EVENTS, BadEvent, Event, Topic, topic_of
from sendy_common.rpc.process import Process
from sendy_common.runtime.cancellation import stray_cancellation_as_error
from sendy_common.runtime.logs import log
from sendy_common.runtime.settings import KafkaSettings

RETENTION_MS = 7 * 24 * 3600 * 1000
MAX_COPIES = 3

DEADLINE_SECONDS = 30
PUBLISH_SECONDS = 10
MAX_BATCH_EVENTS = 5000
MAX_BATCH_BYTES = 2 * 1024 * 1024
# An idle fetch waits this long at the broker, and returns early when an event comes.
IDLE_FETCH_MS = 5000

LAG = Gauge("sendy_consumer_lag_events", "Events that a consumer has yet to handle.", ["consumer"])
STALLED = Gauge("sendy_consumer_stalled_seconds", "For how long a consumer has failed to handle events.", ["consumer"])

Handler = Callable[[list[Any]], Awaitable[None]]  # takes its topic's kind of event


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


def new_topic(partitions: int, brokers: int, topic: Topic = JOB_EVENTS) -> Any:
    """A write must reach all copies but one, so that one broker can be away."""
    copies = min(MAX_COPIES, brokers)
    configs = {"retention.ms": str(RETENTION_MS), "min.insync.replicas": str(max(1, copies - 1))}
    return NewTopic(topic.name, partitions, copies, topic_configs=configs)


async def ensure_topic(settings: KafkaSettings, topic: Topic = JOB_EVENTS) -> None:
    """Creates the topic if it is missing. One that exists is the operator's to configure."""
    admin = AIOKafkaAdminClient(**client_options(settings))
    try:
        await admin.start()
        if topic.name in await admin.list_topics():
            return
        brokers = len((await admin.describe_cluster())["brokers"])
        reply = await admin.create_topics([new_topic(settings.kafka_partitions, brokers, topic)])
    finally:
        await admin.close()
    for _, code, reason in reply.topic_errors:
        if (kind := errors.for_code(code)) not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise unavailable(f"Kafka refuses to create the topic {topic.name} ({kind.__name__}: {reason})")


def trouble(error: BaseException) -> str:
    refused = isinstance(error, errors.BrokerResponseError) and not isinstance(error, errors.RequestTimedOutError)
    return "Kafka refuses" if refused else "Kafka is not answering"


def outage(error: BaseException) -> SendyError:
    """For a `KafkaError` or an `OSError`."""
    return unavailable(f"{trouble(error)} ({error!r})")


async def publish_alone(settings: KafkaSettings, payload: bytes) -> None:
    """Only the broker judges the size, so an event goes through once the topic's limit has been raised."""
    topic = topic_of(payload)
    key = topic.key(payload)
    producer = AIOKafkaProducer(acks="all", max_request_size=len(payload) + 1024, **client_options(settings))
    try:
        async with asyncio.timeout(PUBLISH_SECONDS):
            await producer.start()
            await producer.send_and_wait(topic.name, payload, key)
    except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError):
        raise BadRecord(f"Its {len(payload)} bytes are more than Kafka takes.") from None
    except (errors.KafkaError, OSError) as error:
        raise outage(error) from error
    finally:
        await abandon(producer)


async def abandon(client: Any) -> None:
    """Stops a producer or consumer, which may otherwise wait for a broker for ever."""
    try:
        with suppress(Exception), stray_cancellation_as_error():
            async with asyncio.timeout(2):
                await client.stop()
    finally:
        connections = client.client if hasattr(client, "client") else client._client
        # Over TLS the timeout can cancel a connection's goodbye, and `close` raises that as if we were cancelled.
        await asyncio.gather(connections.close(), return_exceptions=True)


async def handle_alone(handle: Handler, payload: bytes) -> None:
    await handle([topic_of(payload).read(payload)])


async def handle_all(handle: Handler, payloads: Sequence[bytes], topic: Topic = JOB_EVENTS) -> list[BadEvent]:
    """Returns the events that are shown to be at fault. Any other failure is an outage, and is raised."""
    events, bad = [], []
    for payload in payloads:
        try:
            events.append(topic.read(payload))
        except BadRecord as error:
            bad.append(BadEvent(payload, str(error)))
    return bad + (await _handle_in_halves(handle, events) if events else [])


async def _handle_in_halves(handle: Handler, events: list[Event]) -> list[BadEvent]:
    """Halves a batch that fails until the event that it fails on stands alone."""
    try:
        await handle(events)
        return []
    except Exception as error:
        if is_unavailable(error):
            raise
        if len(events) == 1:
            [event] = events
            if is_outage(error):
                job_id = getattr(event, "job_id", "")
                log.error("event holds up its consumer", event_id=event.id, job_id=job_id, cause=repr(error))
                raise
            return [BadEvent(event.SerializeToString(), str(error))]
    middle = len(events) // 2
    return await _handle_in_halves(handle, events[:middle]) + await _handle_in_halves(handle, events[middle:])


async def _skip(events: Sequence[BadEvent]) -> None:
    log.warning("bad events skipped", events=len(events), first_reason=events[0].reason)


class EventConsumer:
    """Feeds batches of events to `handle`, which must be safe to repeat, and the bad ones to `set_aside`.

    With a group, every event reaches one of the two at least once, on one replica: offsets are committed only
    after both return. Without one, each replica gets the events from its start onwards, unless `on_connect`, which
    is given each new `AIOKafkaConsumer`, seeks further back.
    """

    def __init__(
        self,
        name: str,
        settings: KafkaSettings,
        handle: Handler,
        *,
        group: str | None,
        pause_seconds: float,
        commit_seconds: float = 0,
        set_aside: Callable[[Sequence[BadEvent]], Awaitable[None]] = _skip,
        topic: Topic = JOB_EVENTS,
        on_connect: Callable[[Any], Awaitable[None]] | None = None,
    ) -> None:
        self._name = name
        self._topic = topic
        self._settings = settings
        self._handle = handle
        self._group = group
        self._pause_seconds = pause_seconds  # between batches: a few large ones cost far less than many small
        self._commit_seconds = commit_seconds  # a restart handles about this long a stretch of events again
        self._uncommitted_since: float | None = None
        self._set_aside = set_aside
        self._on_connect = on_connect
        self._consumer: Any = None
        self._failing_since: float | None = None
        self._lag = LAG.labels(name)
        STALLED.labels(name).set_function(lambda: time.monotonic() - since if (since := self._failing_since) else 0)

    def start(self, process: Process) -> None:
        process.exits.push_async_callback(self.disconnect)
        process.chore(self._name, self.run_once, every_seconds=self._pause_seconds)

    async def run_once(self) -> bool:
        try:
            with stray_cancellation_as_error():
                async with asyncio.timeout(DEADLINE_SECONDS):
                    more = await self._consume()
        except Exception as error:
            self._failing_since = self._failing_since or time.monotonic()
            # A new consumer resumes from the last commit.
            await self.disconnect()
            if isinstance(error, errors.KafkaError | OSError):
                raise outage(error) from error
            raise
        self._failing_since = None
        return more

    async def disconnect(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer:
            await abandon(consumer)

    async def _consume(self) -> bool:
        consumer = self._consumer or await self._connect()
        consumer.resume(*consumer.paused())
        fetched = await consumer.getmany(timeout_ms=IDLE_FETCH_MS, max_records=MAX_BATCH_EVENTS)
        # Nothing is fetched ahead. aiokafka leaves a partition with unread records out of its next fetch, so that
        # partition's next event would wait for the whole of an idle fetch.
        consumer.pause(*consumer.assignment())
        if not fetched:
            await self._commit_if_due(consumer)
            self._lag.set(0)
            return True
        payloads = [record.value or b"" for records in fetched.values() for record in records]
        behind = sum((consumer.highwater(part) or 0) - records[-1].offset - 1 for part, records in fetched.items())
        self._lag.set(behind + len(payloads))
        if bad := await handle_all(self._handle, payloads, self._topic):
            await self._set_aside(bad)
        self._uncommitted_since = self._uncommitted_since or time.monotonic()
        await self._commit_if_due(consumer)
        self._lag.set(behind)
        # A fetch stops short of its limit by up to one of the producer's batches.
        was_full = len(payloads) == MAX_BATCH_EVENTS or sum(map(len, payloads)) > MAX_BATCH_BYTES // 4
        return bool(was_full or behind > MAX_BATCH_EVENTS)

    async def _commit_if_due(self, consumer: Any) -> None:
        since = self._uncommitted_since
        if self._group and since and time.monotonic() - since >= self._commit_seconds:
            await consumer.commit()
            self._uncommitted_since = None

    async def _connect(self) -> Any:
        await ensure_topic(self._settings, self._topic)
        self._consumer = AIOKafkaConsumer(
            self._topic.name,
            group_id=self._group,
            enable_auto_commit=False,
            auto_offset_reset="earliest" if self._group else "latest",
            fetch_max_wait_ms=IDLE_FETCH_MS,
            fetch_max_bytes=MAX_BATCH_BYTES,  # from each broker, however many partitions it leads
            retry_backoff_ms=500,
            metadata_max_age_ms=30_000,
            **client_options(self._settings),
        )
        await self._consumer.start()
        if self._on_connect:
            await self._on_connect(self._consumer)
        return self._consumer
