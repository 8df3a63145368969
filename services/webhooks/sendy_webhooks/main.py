import asyncio
from functools import partial

from cryptography.fernet import Fernet
from prometheus_client import Gauge

from sendy.intake.v1.internal_pb2_grpc import IdentityServiceStub
from sendy.webhooks.v1 import set_aside_pb2, webhooks_pb2
from sendy_common.auth import KeyCache
from sendy_common.chores import RETRY_SECONDS
from sendy_common.database import Database
from sendy_common.errors import SendyError
from sendy_common.kafka import EventConsumer, handle_alone
from sendy_common.process import Process
from sendy_common.sealing import require_key_opens, sealer
from sendy_common.set_aside import SetAside
from sendy_webhooks import delivery_store, endpoint_store, fanout, retention, tables
from sendy_webhooks.courier import Courier
from sendy_webhooks.posting import Poster
from sendy_webhooks.servicers import Webhooks
from sendy_webhooks.settings import Settings

OLDEST_DUE = Gauge("sendy_webhook_oldest_due_seconds", "The longest wait of a due delivery to a working endpoint.")

KEY_SAMPLES = 100


async def _require_key(process: Process, db: Database, secrets: Fernet) -> None:
    """If the database is away, the service starts, and the key is checked when it is back."""

    async def checked() -> bool:
        try:
            samples = await endpoint_store.oldest_sealed_secrets(db, KEY_SAMPLES)
        except SendyError:
            return False
        require_key_opens(secrets, samples, "webhook secrets")
        return True

    async def check_later() -> None:
        while not await checked():
            await asyncio.sleep(RETRY_SECONDS)

    if not await checked():
        process.background(check_later())


async def start(process: Process, settings: Settings) -> None:
    db = await process.exits.enter_async_context(Database(settings.webhooks_database_url))
    process.guard.keys = KeyCache.through(IdentityServiceStub(process.channel(settings.intake_address)))
    secrets, allowed = sealer(settings.secret_key), settings.webhook_allow_networks
    await _require_key(process, db, secrets)

    poster = Poster(allowed, settings.dns_server, settings.webhook_timeout_seconds)
    wake_courier = Courier(db, poster, secrets, settings.webhook_retry_scale).start(process)
    pruner = process.chore("prune", partial(retention.prune, db, settings.webhook_retention_days), every_seconds=600)
    process.serve(webhooks_pb2.DESCRIPTOR, WebhookService=Webhooks(db, secrets, allowed, wake_courier, pruner.wake))

    queue = partial(fanout.queue_deliveries, db, wake_courier)
    set_aside = SetAside("webhooks", db, tables.set_aside_events, partial(handle_alone, queue))
    set_aside.start(process, set_aside_pb2.DESCRIPTOR)
    events = EventConsumer(
        "webhooks", settings, queue, group="sendy-webhooks", pause_seconds=0.25, set_aside=set_aside.keep
    )
    events.start(process)

    async def measure() -> None:
        OLDEST_DUE.set(await delivery_store.oldest_due_seconds(db))

    process.chore("measure", measure, every_seconds=15)
