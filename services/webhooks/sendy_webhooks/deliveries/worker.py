"""Works through the queue, with limits for each endpoint and account so that a slow one holds up only itself."""

import asyncio
import collections
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from http import HTTPStatus

from cryptography.fernet import InvalidToken
from prometheus_client import Counter, Gauge, Histogram

from sendy.events.v1.events_pb2 import AccountEvent, JobEvent
from sendy_common.db.database import Database, Row
from sendy_common.errors import is_unavailable
from sendy_common.events.erasing import blanked
from sendy_common.events.topics import ACCOUNT_EVENT_TYPES
from sendy_common.fairness.batcher import Batcher
from sendy_common.rpc.process import Process
from sendy_common.runtime.logs import log
from sendy_common.secrets.sealing import Sealer
from sendy_webhooks.deliveries import delivery_store, messages, queue_store
from sendy_webhooks.deliveries.posting import Poster, Reply
from sendy_webhooks.deliveries.queue_store import Limits, Outcome
from sendy_webhooks.deliveries.schedule import DISABLE_AFTER_SECONDS, retry_delay_seconds
from sendy_webhooks.endpoints import endpoint_store

ATTEMPTS = Counter("sendy_webhook_attempts", "Posts, by the status that they left their delivery in.", ["status"])
DISABLED = Counter("sendy_webhook_endpoints_disabled", "Endpoints that Sendy turned off.")
PUT_OFF = Counter("sendy_webhook_posts_put_off", "Posts that Sendy could not sign, and will try again.")
IN_FLIGHT = Gauge("sendy_webhook_posts_in_flight", "Posts that are waiting for a reply.")
POST_SECONDS = Histogram("sendy_webhook_post_seconds", "Time for one post.", buckets=(0.025, 0.1, 0.25, 1, 5, 15))

# Posts that hang can fill the shared room until their deadline. The reserve lets other accounts post meanwhile.
LIMITS = Limits(per_endpoint=32, per_account=80, shared=500, reserve=500)
POLL_SECONDS = 1
LEASE_MARGIN_SECONDS = 5
REGROUP_SECONDS = 0.01  # posts that end together are recorded together, and replaced by one lease
STOP_SECONDS = 5
OWN_FAULT_DELAY = timedelta(minutes=1)
UNEXPECTED = "Sendy met an unexpected fault, which is in its log."


class DeliveryWorker:
    def __init__(self, db: Database, poster: Poster, sealer: Sealer, retry_scale: float) -> None:
        self._db = db
        self._poster = poster
        self._sealer = sealer
        self._retry_scale = retry_scale
        self._outcomes = Batcher(partial(queue_store.record, db.send_path), regroup_seconds=REGROUP_SECONDS)
        self._attempts: dict[asyncio.Task[None], Row] = {}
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
        by_endpoint = collections.Counter(delivery["webhook_id"] for delivery in self._attempts.values())
        by_account = collections.Counter(delivery["account_id"] for delivery in self._attempts.values())
        lease_seconds = self._poster.timeout_seconds + LEASE_MARGIN_SECONDS
        for delivery in await queue_store.lease(self._db.send_path, by_endpoint, by_account, LIMITS, lease_seconds):
            attempt = asyncio.create_task(self._attempt(delivery))
            self._attempts[attempt] = delivery
            attempt.add_done_callback(self._make_room)

    def _make_room(self, attempt: asyncio.Task[None]) -> None:
        del self._attempts[attempt]
        self._wake()

    async def finish(self, within_seconds: float) -> None:
        """What is cut short is posted again when its lease ends."""
        if self._attempts:
            await asyncio.wait(self._attempts, timeout=within_seconds)
        for attempt in self._attempts:
            attempt.cancel()

    async def _attempt(self, delivery: Row) -> None:
        try:
            await self._deliver(delivery)
        except Exception as error:
            if not is_unavailable(error):
                log.error("attempt not recorded", delivery_id=delivery["id"], exc_info=error)

    async def _deliver(self, delivery: Row) -> None:
        try:
            body, headers = self._signed(delivery)
        except Exception as error:
            await self._put_off(delivery, error)
        else:
            await self._record(delivery, await self._post(delivery, body, headers))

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

    async def _post(self, delivery: Row, body: bytes, headers: dict[str, str]) -> Reply:
        try:
            with POST_SECONDS.time():
                return await self._poster.post(delivery["url"], headers, body)
        except Exception as error:
            # The endpoint's URL or its reply may be the cause, so this counts as its failure.
            log.error("post failed unexpectedly", delivery_id=delivery["id"], exc_info=error)
            return Reply(error=UNEXPECTED)

    async def _record(self, delivery: Row, reply: Reply) -> None:
        if reply.error:
            delay = retry_delay_seconds(delivery["attempts"], reply.retry_after_seconds, self._retry_scale)
            status = "failed" if delay is None else "pending"
        else:
            delay, status = None, "succeeded"
        ATTEMPTS.labels(status).inc()
        webhook_id = delivery["webhook_id"]
        outcome = Outcome(delivery["id"], webhook_id, delivery["attempts"], status, reply.status, reply.error, delay)
        failing_seconds = await self._outcomes.submit(outcome)
        if reply.error:
            await self._judge_endpoint(webhook_id, reply, failing_seconds)

    async def _judge_endpoint(self, webhook_id: str, failure: Reply, failing_seconds: float) -> None:
        if failure.status == HTTPStatus.GONE:
            reason = "It answered 410 Gone."
        elif failing_seconds > DISABLE_AFTER_SECONDS * self._retry_scale:
            reason = f"Every post failed for {failing_seconds / 3600:.0f} hours. The last: {failure.error}"
        else:
            return
        if await endpoint_store.disable(self._db, webhook_id, reason):
            DISABLED.inc()
            log.warning("endpoint turned off", webhook_id=webhook_id, reason=reason)
