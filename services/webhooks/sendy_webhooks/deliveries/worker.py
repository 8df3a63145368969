"""Works through the queue, with a lane for each endpoint so that a slow one holds up only itself."""

import asyncio
import collections
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from http import HTTPStatus

import httpx
from cryptography.fernet import InvalidToken
from prometheus_client import Counter, Gauge, Histogram

from sendy.events.v1.events_pb2 import AccountEvent, JobEvent
from sendy_common.db.database import Database, Row
from sendy_common.errors import is_unavailable
from sendy_common.events.erasing import blanked
from sendy_common.events.topics import ACCOUNT_EVENT_TYPES
from sendy_common.rpc.process import Process
from sendy_common.runtime.logs import log
from sendy_common.secrets.sealing import Sealer
from sendy_webhooks.deliveries import delivery_store, messages, queue_store
from sendy_webhooks.deliveries.posting import Poster, Reply
from sendy_webhooks.deliveries.schedule import DISABLE_AFTER_SECONDS, retry_delay_seconds
from sendy_webhooks.endpoints import endpoint_store

ATTEMPTS = Counter("sendy_webhook_attempts", "Posts, by the status that they left their delivery in.", ["status"])
DISABLED = Counter("sendy_webhook_endpoints_disabled", "Endpoints that Sendy turned off.")
PUT_OFF = Counter("sendy_webhook_posts_put_off", "Posts that Sendy could not sign, and will try again.")
IN_FLIGHT = Gauge("sendy_webhook_posts_in_flight", "Posts that are waiting for a reply.")
POST_SECONDS = Histogram("sendy_webhook_post_seconds", "Time for one post.", buckets=(0.025, 0.1, 0.25, 1, 5, 15))

# These three are for each replica.
POSTS_PER_ENDPOINT = 8
POSTS_PER_ACCOUNT = 80  # with that many it starts no more; posts to endpoints that it has deleted count too
MAX_POSTS = 500
POLL_SECONDS = 1
LEASE_MARGIN_SECONDS = 5
IDLE_LANE_SECONDS = 2
STOP_SECONDS = 5
OWN_FAULT_DELAY = timedelta(minutes=1)
UNEXPECTED = "Sendy met an unexpected fault, which is in its log."


@dataclass
class Lane:
    account_id: str
    connections: httpx.AsyncHTTPTransport
    in_flight: int = 0
    last_used: float = 0


class DeliveryWorker:
    def __init__(self, db: Database, poster: Poster, sealer: Sealer, retry_scale: float) -> None:
        self._db = db
        self._poster = poster
        self._sealer = sealer
        self._retry_scale = retry_scale
        self._lanes: dict[str, Lane] = {}
        self._attempts: set[asyncio.Task[None]] = set()
        self._wake: Callable[[], None] = lambda: None
        IN_FLIGHT.set_function(lambda: len(self._attempts))

    def start(self, process: Process, may_post: Callable[[], bool]) -> Callable[[], None]:
        """Returns the way to say that something is due."""
        process.exits.push_async_callback(self.finish, STOP_SECONDS)

        async def run_if_allowed() -> None:
            if may_post():
                await self.run_once()

        self._wake = process.chore("courier", run_if_allowed, POLL_SECONDS).wake
        return self._wake

    async def run_once(self) -> None:
        in_flight = {webhook_id: lane.in_flight for webhook_id, lane in self._lanes.items() if lane.in_flight}
        room = MAX_POSTS - sum(in_flight.values())
        lease_seconds = self._poster.timeout_seconds + LEASE_MARGIN_SECONDS
        full = self._full_accounts()
        for delivery in await queue_store.lease(
            self._db.send_path, in_flight, full, POSTS_PER_ENDPOINT, room, lease_seconds
        ):
            lane = self._lanes.get(delivery["webhook_id"]) or Lane(delivery["account_id"], self._poster.connections())
            self._lanes[delivery["webhook_id"]] = lane
            lane.in_flight += 1
            attempt = asyncio.create_task(self._attempt(lane, delivery))
            self._attempts.add(attempt)
            attempt.add_done_callback(self._attempts.discard)
        for webhook_id, lane in list(self._lanes.items()):
            if not lane.in_flight and time.monotonic() - lane.last_used > IDLE_LANE_SECONDS:
                await self._lanes.pop(webhook_id).connections.aclose()

    def _full_accounts(self) -> list[str]:
        posts: collections.Counter[str] = collections.Counter()
        for lane in self._lanes.values():
            posts[lane.account_id] += lane.in_flight
        return [account_id for account_id, count in posts.items() if count >= POSTS_PER_ACCOUNT]

    async def finish(self, within_seconds: float) -> None:
        """What is cut short is posted again when its lease ends."""
        if self._attempts:
            await asyncio.wait(self._attempts, timeout=within_seconds)
        for attempt in self._attempts:
            attempt.cancel()

    async def _attempt(self, lane: Lane, delivery: Row) -> None:
        try:
            await self._deliver(lane, delivery)
        except Exception as error:
            if not is_unavailable(error):
                log.error("attempt not recorded", delivery_id=delivery["id"], exc_info=error)
        finally:
            lane.in_flight -= 1
            lane.last_used = time.monotonic()
            self._wake()

    async def _deliver(self, lane: Lane, delivery: Row) -> None:
        try:
            body, headers = self._signed(delivery)
        except Exception as error:
            await self._put_off(delivery, error)
        else:
            await self._record(delivery, await self._post(lane, delivery, body, headers))

    def _signed(self, delivery: Row) -> tuple[bytes, dict[str, str]]:
        kind = AccountEvent if delivery["event_type"] in (*ACCOUNT_EVENT_TYPES, messages.TEST_TYPE) else JobEvent
        payload, keeps_recipient = delivery["event"], delivery["keeps_recipient"]  # None unless it was erased
        event = kind.FromString(
            payload if keeps_recipient is None else blanked(payload, keeps_recipient=keeps_recipient)
        )
        body, secrets = messages.body(event), map(self._sealer.decrypt, delivery["sealed_secrets"])
        return body, messages.headers(event.id, body, (secret.decode() for secret in secrets))

    async def _put_off(self, delivery: Row, fault: Exception) -> None:
        """Nothing was posted, so this uses no attempt and says nothing about the endpoint."""
        if isinstance(fault, InvalidToken):
            log.error("SENDY_SECRET_KEY does not open an endpoint's secret", webhook_id=delivery["webhook_id"])
        else:
            log.error("post could not be made", delivery_id=delivery["id"], exc_info=fault)
        PUT_OFF.inc()
        await delivery_store.give_back_attempt(self._db, delivery, UNEXPECTED, OWN_FAULT_DELAY * self._retry_scale)

    async def _post(self, lane: Lane, delivery: Row, body: bytes, headers: dict[str, str]) -> Reply:
        try:
            with POST_SECONDS.time():
                return await self._poster.post(lane.connections, delivery["url"], headers, body)
        except Exception as error:
            # The endpoint's URL or its reply may be the cause, so this counts as its failure.
            log.error("post failed unexpectedly", delivery_id=delivery["id"], exc_info=error)
            return Reply(error=UNEXPECTED)

    async def _record(self, delivery: Row, reply: Reply) -> None:
        if reply.error:
            delay = retry_delay_seconds(delivery["attempts"], reply.retry_after_seconds, self._retry_scale)
            status = "failed" if delay is None else "pending"
            await self._judge_endpoint(delivery["webhook_id"], reply)
        else:
            delay, status = None, "succeeded"
            await queue_store.note_success(self._db.send_path, delivery["webhook_id"])
        ATTEMPTS.labels(status).inc()
        await queue_store.finish_attempt(self._db.send_path, delivery, status, reply.status, reply.error, delay)

    async def _judge_endpoint(self, webhook_id: str, failure: Reply) -> None:
        failing_seconds = await queue_store.note_failure(self._db.send_path, webhook_id)
        if failure.status == HTTPStatus.GONE:
            reason = "It answered 410 Gone."
        elif failing_seconds > DISABLE_AFTER_SECONDS * self._retry_scale:
            reason = f"Every post failed for {failing_seconds / 3600:.0f} hours. The last: {failure.error}"
        else:
            return
        if await endpoint_store.disable(self._db, webhook_id, reason):
            DISABLED.inc()
            log.warning("endpoint turned off", webhook_id=webhook_id, reason=reason)
