"""The public page behind an unsubscribe link (RFC 8058). The link is the only credential, so it has no cookie."""

from urllib.parse import parse_qs

from prometheus_client import Counter
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1.subscriptions_pb2 import Subscription
from sendy.intake.v1.subscriptions_pb2_grpc import SubscriptionServiceStub
from sendy_common.rpc.process import Process
from sendy_common.rpc.serving import as_refusal
from sendy_common.secrets.unsubscribe_links import PATH, UnsubscribeLinks
from sendy_console.settings import Settings
from sendy_console.web.protection import with_security_headers
from sendy_console.web.rendering import templates
from sendy_console.words.unsubscribing import LANGUAGES, language_for

REQUESTS = Counter("sendy_unsubscribe_requests", "Requests to unsubscribe links, by how they ended.", ["result"])

CALL_SECONDS = 10
MAX_FORM_BYTES = 64 * 1024
_STATUSES = {"shown": 200, "unsubscribed": 200, "undone": 200, "bad_link": 404, "unavailable": 503}
_PUNCTUATION = ".,;:!?)]}>*_\"'»”…。 \xa0"  # of the sentence around a link, which mail programs may take for part of it


def with_unsubscribe_page(console: ASGIApp, process: Process, settings: Settings) -> ASGIApp:
    """Answers every path below its own, so that nothing else in the console is reached by the public listener."""
    links = UnsubscribeLinks(settings.secret_key, old_keys=settings.secret_key_old)
    page = _build(links, SubscriptionServiceStub(process.channel(settings.intake_address)))

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await (page if scope["path"].startswith(PATH) else console)(scope, receive, send)

    return app


def _build(links: UnsubscribeLinks, intake: SubscriptionServiceStub) -> ASGIApp:
    calls = {"shown": intake.GetSubscription, "unsubscribed": intake.Unsubscribe, "undone": intake.Resubscribe}
    for result in _STATUSES:
        REQUESTS.labels(result)

    async def serve(request: Request) -> Response:
        job_id = links.job_of(request.scope["path"].removeprefix(PATH).rstrip(_PUNCTUATION))
        if job_id is None:
            return _page(request, "bad_link")
        wanted = await _wanted(request)
        try:
            subscription = await calls[wanted](IdRequest(id=job_id), timeout=CALL_SECONDS)
        except Exception as error:
            return _page(request, "bad_link" if as_refusal(error).name == "not_found" else "unavailable")
        return _page(request, wanted, subscription)

    async def refuse(request: Request, _: Exception) -> Response:
        return _page(request, "bad_link")

    routes = [
        Mount(f"{PATH}static", StaticFiles(packages=[("sendy_console", "static")])),
        Route(PATH + "{token}", serve, methods=["GET", "POST"]),
    ]
    app = Starlette(routes=routes, exception_handlers={404: refuse}, max_body_size=MAX_FORM_BYTES)
    app.router.redirect_slashes = False  # RFC 8058 3.1 forbids a redirect
    return with_security_headers(app)


async def _wanted(request: Request) -> str:
    """Link scanners fetch whatever they see, so only a POST acts. However it is encoded, it unsubscribes, unless it
    is this page's own form for undoing."""
    if request.method != "POST":
        return "shown"
    return "undone" if parse_qs((await request.body()).decode("latin-1")).get("action") == ["undo"] else "unsubscribed"


def _page(request: Request, result: str, subscription: Subscription | None = None) -> Response:
    REQUESTS.labels(result).inc()
    language = language_for(request.headers.get("accept-language", ""))
    page = templates.get_template("unsubscribe.html")
    html = page.render(result=result, subscription=subscription, language=language, say=LANGUAGES[language])
    return HTMLResponse(html, _STATUSES[result], {"retry-after": "5"} if result == "unavailable" else None)
