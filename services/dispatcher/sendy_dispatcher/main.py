import ssl
from functools import partial

from sendy.dispatcher.v1 import feedback_pb2
from sendy.intake.v1.internal_pb2_grpc import QueueServiceStub
from sendy.suppression.v1.internal_pb2_grpc import CheckServiceStub
from sendy_common.kafka import EventConsumer
from sendy_common.limits import MAX_MESSAGE_BYTES
from sendy_common.process import GRACE_SECONDS, Process
from sendy_common.sealing import sealer
from sendy_common.smtp_server import Port
from sendy_dispatcher.attempt import Attempts
from sendy_dispatcher.dispatch import Dispatcher
from sendy_dispatcher.feedback.inbound import ReportDialogue
from sendy_dispatcher.feedback.servicer import FeedbackServicer
from sendy_dispatcher.feedback.sns import Sns
from sendy_dispatcher.feedback.webhooks import Webhooks
from sendy_dispatcher.kinds import make_kind
from sendy_dispatcher.leases import Leases
from sendy_dispatcher.marks import Marks
from sendy_dispatcher.providers.base import Provider
from sendy_dispatcher.providers.routing import Route, Router
from sendy_dispatcher.providers.smtp import SmtpRelay
from sendy_dispatcher.providers.urls import ProviderUrl, parse_providers
from sendy_dispatcher.settings import Settings

MAX_PROBE_GAP_SECONDS = 30
MAX_POLL_SECONDS = 1
# A bounce may return the whole message, with a report on top.
MAX_BOUNCE_BYTES = MAX_MESSAGE_BYTES + 10 * 1024 * 1024


def _provider(url: ProviderUrl, settings: Settings) -> Provider:
    if url.scheme == "ses":
        from sendy_dispatcher.providers.ses import Ses  # boto3 takes 30 MB, so only when it is used

        return Ses(url, settings.provider_timeout_seconds)
    tls = ssl.create_default_context(cafile=settings.provider_ca)
    return SmtpRelay(url, settings.hostname, tls, settings.provider_timeout_seconds)


async def start(process: Process, settings: Settings) -> None:
    intake = QueueServiceStub(process.channel(settings.intake_address))
    suppression = CheckServiceStub(process.channel(settings.suppression_address))
    marks = Marks(settings.secret_key, settings.bounce_domain)

    routes = []
    for url in parse_providers(settings.providers.get_secret_value()):
        routes.append(Route(url, _provider(url, settings), min(settings.retry_base_seconds, MAX_PROBE_GAP_SECONDS)))
        process.exits.push_async_callback(routes[-1].provider.close)
    router, leases = Router(routes), Leases(intake, QueueServiceStub(process.channel(settings.intake_address)))
    attempts = Attempts(intake, suppression, router, marks, sealer(settings.secret_key))
    # Kafka tells of new jobs. The poll finds retries, and everything while Kafka is away.
    poll_seconds = min(settings.retry_base_seconds / 2, MAX_POLL_SECONDS)
    dispatcher = Dispatcher(intake, leases, attempts, router, poll_seconds)

    process.chore("renewal", leases.renew, every_seconds=0)
    EventConsumer("wake", settings, dispatcher.wake_on, group=None, pause_seconds=0.01).start(process)
    dispatcher.start()
    process.exits.push_async_callback(dispatcher.stop, settings.provider_timeout_seconds + GRACE_SECONDS)

    sns = Sns(settings.sns_topics or "", settings.sns_endpoint_url)
    urls = parse_providers(settings.providers.get_secret_value())
    webhooks = Webhooks(intake, marks, {url.name: make_kind(url.kind, url.webhook_key) for url in urls})
    process.serve(feedback_pb2.DESCRIPTOR, FeedbackService=FeedbackServicer(intake, sns, marks, webhooks))
    if settings.bounce_listen:
        port = Port(settings.hostname, MAX_BOUNCE_BYTES, settings.smtp_timeout_seconds, settings.smtp_max_connections)
        dialogue = partial(ReportDialogue, port, intake, marks, tls_context=settings.tls_context())
        await port.listen(process, settings.bounce_listen, dialogue)
