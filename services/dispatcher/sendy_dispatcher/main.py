import signal
import socket
from contextlib import suppress
from functools import partial

import grpc

from sendy.dispatcher.v1 import feedback_pb2
from sendy.intake.v1.internal_pb2_grpc import QueueServiceStub
from sendy.intake.v1.providers_pb2_grpc import ProviderReportServiceStub
from sendy.intake.v1.subscriptions_pb2_grpc import SubscriptionServiceStub
from sendy.suppression.v1.internal_pb2_grpc import CheckServiceStub
from sendy_common.events.kafka import EventConsumer
from sendy_common.fields.limits import MAX_MESSAGE_BYTES
from sendy_common.mail.smtp_server import Port
from sendy_common.rpc.process import Process
from sendy_common.runtime.settings import refuse
from sendy_common.secrets.sealing import sealer
from sendy_common.secrets.unsubscribe_links import UnsubscribeLinks
from sendy_dispatcher.attempt import Attempts
from sendy_dispatcher.dispatch import Dispatcher
from sendy_dispatcher.feedback.inbound import ReportDialogue
from sendy_dispatcher.feedback.servicer import FeedbackServicer
from sendy_dispatcher.feedback.sns import Sns
from sendy_dispatcher.feedback.webhooks import Webhooks
from sendy_dispatcher.flow import FlowControl
from sendy_dispatcher.keys import WRONG_SECRET, Keys
from sendy_dispatcher.leases import Leases
from sendy_dispatcher.marks import Marks
from sendy_dispatcher.messages import Messages
from sendy_dispatcher.providers.outlet import Outlet
from sendy_dispatcher.providers.routing import Router
from sendy_dispatcher.providers.settings import make_provider
from sendy_dispatcher.providers.smtp import longest_send_seconds
from sendy_dispatcher.returns import Awaited, ReturnWatch
from sendy_dispatcher.settings import Settings
from sendy_dispatcher.status import StatusReporter
from sendy_dispatcher.suppression import Suppression

MAX_PROBE_GAP_SECONDS = 30
MAX_POLL_SECONDS = 1
# A bounce may return the whole message, with a report on top.
MAX_BOUNCE_BYTES = MAX_MESSAGE_BYTES + 10 * 1024 * 1024


async def _report_status(process: Process, settings: Settings, outlets: list[Outlet], keys: Keys) -> None:
    intake = ProviderReportServiceStub(process.channel(settings.intake_address))
    reporter = StatusReporter(intake, f"{socket.gethostname()} {settings.grpc_listen}", outlets, keys)

    async def report() -> None:
        await reporter.report_if_due()
        if keys.secret_is_wrong:  # found out late, so stop cleanly, which hands back the jobs
            chore.stop()
            process.exits.callback(refuse, WRONG_SECRET)
            signal.raise_signal(signal.SIGTERM)

    with suppress(grpc.aio.AioRpcError):  # a dispatcher may start while intake is away
        await reporter.report_if_due()
    if keys.secret_is_wrong:
        refuse(WRONG_SECRET)
    chore = process.chore("status", report, every_seconds=1)


async def start(process: Process, settings: Settings) -> None:
    intake = QueueServiceStub(process.channel(settings.intake_address))
    suppression = Suppression(CheckServiceStub(process.channel(settings.suppression_address)))
    marks = Marks(settings.secret_key, settings.bounce_domain, settings.secret_key_old)
    keys = Keys(sealer(*settings.secret_keys))

    probe_seconds = min(settings.retry_base_seconds, MAX_PROBE_GAP_SECONDS)
    outlets = [Outlet(url, make_provider(url, settings), probe_seconds) for url in settings.provider_urls]
    for outlet in outlets:
        process.exits.push_async_callback(outlet.provider.close)
    await _report_status(process, settings, outlets, keys)

    router, messages = Router(outlets, probe_seconds), Messages(intake)
    for_renewals = QueueServiceStub(process.channel(settings.intake_address))
    leases = Leases(intake, for_renewals, longest_send_seconds(settings.provider_timeout_seconds))
    links = UnsubscribeLinks(settings.secret_key, settings.public_url)
    attempts = Attempts(suppression, router, messages, marks, keys, links)
    # Kafka tells of new jobs. The poll finds retries, and everything while Kafka is away.
    poll_seconds = min(settings.retry_base_seconds / 2, MAX_POLL_SECONDS)
    dispatcher = Dispatcher(leases, attempts, FlowControl(router), poll_seconds)

    process.chore("messages", messages.forget_unused, every_seconds=5)
    process.chore("renewal", leases.renew, every_seconds=0)
    awaited: list[Awaited] = [suppression, *outlets]
    for each in awaited:
        process.chore("returns", ReturnWatch(each, leases).run_once, every_seconds=poll_seconds)
    EventConsumer("wake", settings, dispatcher.wake_on, group=None, pause_seconds=0.01).start(process)
    dispatcher.start()
    process.exits.push_async_callback(dispatcher.stop)

    sns = Sns(settings.sns_topics or "", settings.sns_endpoint_url)
    subscriptions = SubscriptionServiceStub(process.channel(settings.intake_address))
    webhooks = Webhooks(intake, subscriptions, marks, {url.name: url.make_kind() for url in settings.provider_urls})
    process.serve(feedback_pb2.DESCRIPTOR, FeedbackService=FeedbackServicer(intake, sns, marks, webhooks))
    if settings.bounce_listen:
        port = Port(settings.hostname, MAX_BOUNCE_BYTES, settings.smtp_timeout_seconds, settings.smtp_max_connections)
        dialogue = partial(ReportDialogue, port, intake, marks, tls_context=settings.tls_context())
        await port.listen(process, settings.bounce_listen, dialogue)
