"""Keeps the dashboard's figures fed from Kafka: promptly while someone looks, and cheaply while nobody does."""

import asyncio
import math
import time
from typing import Any

from sendy_common.events.kafka import EventConsumer
from sendy_common.rpc.process import Process
from sendy_common.runtime.settings import KafkaSettings
from sendy_console.live.activity import TABLE_MINUTES, Activity

# Between batches. A fetch costs about as much CPU for one event as for a hundred.
WATCHED_PAUSE_SECONDS = 0.5
UNWATCHED_PAUSE_SECONDS = 30
# An open dashboard asks more often than this.
WATCH_SECONDS = 10
CATCH_UP_SECONDS = 0.3
# Reading these again takes some seconds of CPU. If the hour holds more, less of it is read.
MAX_REWIND_EVENTS = 500_000


class Feed:
    def __init__(self, process: Process, settings: KafkaSettings) -> None:
        self._activity = Activity()
        self._watched_until = -math.inf
        self._consumer = EventConsumer(
            "console",
            settings,
            self._activity.count,
            group=None,
            pause_seconds=UNWATCHED_PAUSE_SECONDS,
            on_connect=self._rewind,
        )
        process.exits.push_async_callback(self._consumer.disconnect)
        self._chore = process.chore("console", self._read, every_seconds=UNWATCHED_PAUSE_SECONDS)

    async def watch(self) -> Activity:
        """The first look after a quiet spell gives the events that have gathered a moment to come in."""
        was_watched = self._is_watched()
        self._watched_until = time.monotonic() + WATCH_SECONDS
        if not was_watched:
            self._chore.wake()
            await asyncio.sleep(CATCH_UP_SECONDS)
        return self._activity

    def _is_watched(self) -> bool:
        return time.monotonic() < self._watched_until

    async def _read(self) -> bool:
        if await self._consumer.run_once():
            return True
        if watched := self._is_watched():
            await asyncio.sleep(WATCHED_PAUSE_SECONDS)
        return watched

    async def _rewind(self, consumer: Any) -> None:
        """Starts an hour back, so that neither a restart nor an outage of Kafka leaves a gap."""
        now, partitions = time.time(), list(consumer.assignment())
        ends = await consumer.end_offsets(partitions)
        seconds = 60 * TABLE_MINUTES
        while True:
            firsts = await consumer.offsets_for_times(dict.fromkeys(partitions, int(1000 * (now - seconds))))
            starts = {partition: first.offset if first else ends[partition] for partition, first in firsts.items()}
            if not seconds or sum(ends.values()) - sum(starts.values()) <= MAX_REWIND_EVENTS:
                break
            seconds //= 2
        for partition, offset in starts.items():
            consumer.seek(partition, offset)
        self._activity.start_over(now - seconds)
