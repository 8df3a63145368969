from functools import partial

from sendy.intake.v1.internal_pb2_grpc import IdentityServiceStub, MimeServiceStub
from sendy_common.fields.limits import MAX_MESSAGE_BYTES
from sendy_common.mail.smtp_server import Port
from sendy_common.rpc.auth import KeyCache
from sendy_common.rpc.process import Process
from sendy_smtp_edge.call_streams import StreamedCall
from sendy_smtp_edge.dialogue import Edge, SenderDialogue
from sendy_smtp_edge.forwarding import Forwarder
from sendy_smtp_edge.settings import Settings

PROXY_HEADER_SECONDS = 5


async def start(process: Process, settings: Settings) -> None:
    intake = process.channel(settings.intake_address)
    port = Port(settings.hostname, MAX_MESSAGE_BYTES, settings.smtp_timeout_seconds, settings.smtp_max_connections)
    mime = MimeServiceStub(intake)
    streamed = StreamedCall(mime.SubmitMimeStream, settings.service_token.get_secret_value())
    edge = Edge(port, KeyCache.through(IdentityServiceStub(intake)), Forwarder(streamed, mime.SubmitMime))
    tls = settings.tls_context()

    with_starttls = partial(
        SenderDialogue,
        edge,
        tls_context=tls,
        auth_require_tls=not settings.smtp_allow_cleartext,
        proxy_protocol_timeout=PROXY_HEADER_SECONDS if settings.smtp_proxy_protocol else None,
    )
    await port.listen(process, settings.smtp_listen, with_starttls)
    if settings.smtps_listen:
        # aiosmtpd knows only of STARTTLS, and would hide AUTH on a connection that began with TLS.
        await port.listen(process, settings.smtps_listen, partial(SenderDialogue, edge, auth_require_tls=False), tls)
