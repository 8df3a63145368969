from functools import partial

from prometheus_client import Gauge

from sendy.intake.v1.internal_erasures_pb2_grpc import ErasureLogServiceStub
from sendy.intake.v1.internal_pb2_grpc import IdentityServiceStub
from sendy.webhooks.v1 import reseal_pb2, set_aside_pb2, webhooks_pb2
from sendy_common.db.database import Database
from sendy_common.events.kafka import EventConsumer, handle_alone
from sendy_common.events.set_aside import SetAside
from sendy_common.events.topics import ACCOUNT_EVENTS, JOB_EVENTS
from sendy_common.rpc.auth import KeyCache
from sendy_common.rpc.process import Process
from sendy_common.secrets.key_check import check_secret_key
from sendy_common.secrets.sealing import sealer
from sendy_webhooks import retention, tables
from sendy_webhooks.deliveries import delivery_store, erasure, fanout
from sendy_webhooks.deliveries.posting import Poster
from sendy_webhooks.deliveries.worker import DeliveryWorker
from sendy_webhooks.endpoints import closing, endpoint_store
from sendy_webhooks.endpoints.resealing import Resealing
from sendy_webhooks.servicers import Webhooks
from sendy_webhooks.settings import Settings

OLDEST_DUE = Gauge("sendy_webhook_oldest_due_seconds", "The longest wait of a due delivery to a working endpoint.")


async def start(process: Process, settings: Settings) -> None:
    db = await process.exits.enter_async_context(Database(settings.webhooks_database_url))
    intake = process.channel(settings.intake_address)
    process.guard.keys = KeyCache.through(IdentityServiceStub(intake))
    secrets, allowed = sealer(*settings.secret_keys), settings.webhook_allow_networks
    await check_secret_key(process, secrets, partial(endpoint_store.sample_sealed_secrets, db), "webhook secrets")

    poster = Poster(allowed, settings.dns_server, settings.webhook_timeout_seconds)
    await process.exits.enter_async_context(poster)
    erasures = erasure.CatchUp(db, ErasureLogServiceStub(intake))
    process.chore("erasures", erasures.run_once, every_seconds=2)
    # The database may have been restored, with deliveries to people who have been erased since.
    wake_worker = DeliveryWorker(db, poster, secrets, settings.webhook_retry_scale).start(
        process, lambda: erasures.has_run
    )
    pruner = process.chore("prune", partial(retention.prune, db, settings.webhook_retention_days), every_seconds=600)
    process.serve(webhooks_pb2.DESCRIPTOR, WebhookService=Webhooks(db, secrets, allowed, wake_worker, pruner.wake))
    process.serve(reseal_pb2.DESCRIPTOR, WebhookResealService=Resealing(db, secrets))

    queue = closing.minding_closures(db, pruner.wake, partial(fanout.queue_deliveries, db, wake_worker))
    set_aside = SetAside("webhooks", db, tables.set_aside_events, partial(handle_alone, queue))
    set_aside.start(process, set_aside_pb2.DESCRIPTOR)
    for name, topic in (("webhooks", JOB_EVENTS), ("webhooks-accounts", ACCOUNT_EVENTS)):
        EventConsumer(
            name, settings, queue, group=f"sendy-{name}", pause_seconds=0.25, set_aside=set_aside.keep, topic=topic
        ).start(process)

    async def measure() -> None:
        OLDEST_DUE.set(await delivery_store.oldest_due_seconds(db))

    process.chore("measure", measure, every_seconds=15)
