"""The webhook service's gRPC methods."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import itemgetter

from sendy.common.v1.types_pb2 import Deleted, IdRequest, PageRequest
from sendy.events.v1.events_pb2 import AccountEvent
from sendy.webhooks.v1 import webhooks_pb2 as pb
from sendy_common.db.database import Database, Row
from sendy_common.errors import SendyError, bad_field, invalid, not_found
from sendy_common.events.topics import ACCOUNT_EVENT_TYPES, EVENT_TYPES
from sendy_common.fields import HIGHEST_ID, Page, field_id, moment, new_id, path_id, quoted
from sendy_common.rpc.auth import Caller
from sendy_common.rpc.creations import creation
from sendy_common.secrets.sealing import Sealer
from sendy_webhooks.deliveries import delivery_store, queue_store
from sendy_webhooks.deliveries.messages import TEST_TYPE, new_secret
from sendy_webhooks.deliveries.queue_store import Fanout, Target
from sendy_webhooks.endpoints import endpoint_store, rotation
from sendy_webhooks.endpoints.destinations import Networks, checked_url

MAX_ENDPOINTS = 10
REPLAY_STEP = 1000
EVERY_TYPE = (*EVENT_TYPES, *ACCOUNT_EVENT_TYPES)


@dataclass
class Webhooks:
    db: Database
    sealer: Sealer
    allowed: Networks
    wake_worker: Callable[[], None]
    wake_pruner: Callable[[], None]

    async def create_webhook(self, request: pb.CreateWebhookRequest, caller: Caller) -> pb.Webhook:
        url = checked_url(request.url, self.allowed)
        events, new = _event_types(request.events), creation(request, caller)
        secret = new_secret(new.secret)
        # As a search, since one account's calls wait here for each other.
        async with self.db.search(caller.account_id) as tx:
            count = await endpoint_store.lock_and_count(tx, caller.account_id)
            if made_before := await endpoint_store.get(tx, caller.account_id, new.id):
                return _webhook(made_before, secret)
            if count >= MAX_ENDPOINTS:
                raise invalid(f"An account can have {MAX_ENDPOINTS} webhooks. Delete one first.")
            sealed = self.sealer.encrypt(secret.encode())
            row = await endpoint_store.add(tx, caller.account_id, url, events, sealed, new.id)
        if row is None:
            raise SendyError("already_exists", "This request made a webhook that is now deleted. Send a new one.")
        return _webhook(row, secret)

    async def list_webhooks(self, request: PageRequest, caller: Caller) -> pb.WebhookList:
        page = Page.of(request)
        async with self.db.search(caller.account_id) as tx:
            rows, cursor = page.cut(await endpoint_store.list_page(tx, caller.account_id, page), itemgetter("id"))
        return pb.WebhookList(data=map(_webhook, rows), next_cursor=cursor)

    async def get_webhook(self, request: IdRequest, caller: Caller) -> pb.Webhook:
        return await self._own(request.id, caller)

    async def update_webhook(self, request: pb.UpdateWebhookRequest, caller: Caller) -> pb.Webhook:
        webhook_id = path_id(request.id, "webhook")
        url = checked_url(request.url, self.allowed) if request.HasField("url") else None
        events = _event_types(map(str, request.events.items())) if request.HasField("events") else None
        if url is None and events is None and not request.HasField("enabled"):
            raise invalid("The update is empty. Give `enabled`, `url` or `events`.")
        async with self.db.search(caller.account_id) as tx:
            if url is not None or events is not None:
                await endpoint_store.change(tx, caller.account_id, webhook_id, url, events)
            if request.HasField("enabled"):
                await endpoint_store.set_enabled(tx, caller.account_id, webhook_id, request.enabled)
            row = await endpoint_store.get(tx, caller.account_id, webhook_id)
        self.wake_worker()
        return _webhook(row)

    async def test_webhook(self, request: IdRequest, caller: Caller) -> pb.Delivery:
        webhook = await self._turned_on(request.id, caller)
        event = AccountEvent(id=creation(request, caller).id, type=TEST_TYPE, account_id=caller.account_id)
        event.time.GetCurrentTime()
        fanout = Fanout(event.id, event.type, None, event.SerializeToString(), [Target(new_id(), webhook.id)])
        await queue_store.add(self.db.send_path, [fanout])
        if (row := await delivery_store.get_for_event(self.db, webhook.id, event.id)) is None:
            raise not_found("webhook")
        self.wake_worker()
        return pb.Delivery(**row)

    async def delete_webhook(self, request: IdRequest, caller: Caller) -> Deleted:
        if not await endpoint_store.mark_deleted(self.db, caller.account_id, path_id(request.id, "webhook")):
            raise not_found("webhook")
        self.wake_pruner()
        return Deleted(deleted=True)

    async def rotate_webhook_secret(self, request: IdRequest, caller: Caller) -> pb.Webhook:
        webhook_id, secret = path_id(request.id, "webhook"), new_secret(creation(request, caller).secret)
        async with self.db.search(caller.account_id) as tx:
            warnings = await rotation.rotate(tx, self.sealer, caller.account_id, webhook_id, secret)
            webhook = _webhook(await endpoint_store.get(tx, caller.account_id, webhook_id), secret)
        webhook.warnings.extend(warnings)
        return webhook

    async def list_deliveries(self, request: pb.ListDeliveriesRequest, caller: Caller) -> pb.DeliveryList:
        page = Page.of(request)
        webhook = await self._own(request.webhook_id, caller)
        async with self.db.search(caller.account_id) as tx:
            found = await delivery_store.list_page(tx, webhook.id, request.status, page)
        rows, cursor = page.cut(found, itemgetter("id"))
        return pb.DeliveryList(data=[pb.Delivery(**row) for row in rows], next_cursor=cursor)

    async def replay_delivery(self, request: pb.ReplayDeliveryRequest, caller: Caller) -> pb.Delivery:
        webhook = await self._turned_on(request.webhook_id, caller)
        seen = request.attempts if request.HasField("attempts") else None
        row = await delivery_store.make_due(self.db, webhook.id, path_id(request.id, "delivery"), seen)
        if row is None:
            raise not_found("delivery")
        if seen not in (None, row["attempts"]):
            raise SendyError("already_exists", f"The delivery has been posted since: its `attempts` is not {seen}.")
        self.wake_worker()
        return pb.Delivery(**row)

    async def replay_failed_deliveries(
        self, request: pb.ReplayFailedDeliveriesRequest, caller: Caller
    ) -> pb.ReplayedDeliveries:
        if not request.HasField("since"):
            raise bad_field("since", "is required.")
        since = moment("since", request.since)
        page = Page(field_id("cursor", request.cursor) if request.cursor else HIGHEST_ID, REPLAY_STEP)
        webhook = await self._turned_on(request.webhook_id, caller)
        async with self.db.search(caller.account_id) as tx:
            rows, cursor = page.cut(await delivery_store.list_failed(tx, webhook.id, since, page), itemgetter("id"))
            ids = [row["id"] for row in rows]
            count = len(ids) if request.dry_run else await delivery_store.make_failed_due(tx, ids)
        self.wake_worker()
        return pb.ReplayedDeliveries(count=count, next_cursor=cursor)

    async def _turned_on(self, webhook_id: str, caller: Caller) -> pb.Webhook:
        webhook = await self._own(webhook_id, caller)
        if not webhook.enabled:
            raise invalid("This webhook is turned off. Set its `enabled` to true first.")
        return webhook

    async def _own(self, webhook_id: str, caller: Caller) -> pb.Webhook:
        return _webhook(await endpoint_store.get(self.db, caller.account_id, path_id(webhook_id, "webhook")))


def _event_types(given: Iterable[str]) -> list[str]:
    names = list(dict.fromkeys(given))
    for name in names:
        if name not in EVERY_TYPE:
            raise bad_field("events", f"holds {quoted(name)}. Choose from {', '.join(EVERY_TYPE)}.")
    return names


def _webhook(row: Row | None, secret: str | None = None) -> pb.Webhook:
    if row is None:
        raise not_found("webhook")
    return pb.Webhook(**row, secret=secret)
