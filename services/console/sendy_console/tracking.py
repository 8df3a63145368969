"""The public links that tell of opens and clicks. The reader is sent on whether or not the visit can be recorded."""

import asyncio
import base64
import re

from prometheus_client import Counter
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from sendy.intake.v1.tracking_pb2 import Visit
from sendy.intake.v1.tracking_pb2_grpc import TrackingServiceStub
from sendy_common.errors import is_outage
from sendy_common.rpc.process import Process
from sendy_common.secrets.tracking_links import PATH, Tracked, TrackingLinks
from sendy_console.settings import Settings

VISITS = Counter("sendy_tracking_visits", "Requests to tracked links and images, by how they ended.", ["result"])

READER_WAITS_SECONDS = 0.25
CALL_SECONDS = 10
# A visit is kept in memory through an outage of about five minutes.
PAUSES_SECONDS = (0, 1, 2, 4, 8, 15, 30, 60, 60, 60, 60)
MAX_UNRECORDED = 5000

_HEADERS = {"cache-control": "no-store", "referrer-policy": "no-referrer", "x-robots-tag": "noindex"}
_CLEAR_GIF = base64.b64decode("R0lGODlhAQABAIAAAAAAAAAAACH5BAEAAAAALAAAAAABAAEAAAICRAEAOw==")
_SITE = re.compile(r"(\w+://)(?:[^/\\?#]*@)?([^/\\?#]*)")


def with_tracking_links(console: ASGIApp, process: Process, settings: Settings) -> ASGIApp:
    """Answers every path below its own, so that nothing else in the console is reached by the public listener."""
    links = TrackingLinks(settings.secret_key, old_keys=settings.secret_key_old)
    recorder = _Recorder(TrackingServiceStub(process.channel(settings.intake_address)))
    for result in ("first", "repeat", "lost", "bad_link"):
        VISITS.labels(result)

    async def answer(request: Request) -> Response:
        tracked = links.read(request.scope["path"].removeprefix(PATH))
        if tracked is None:
            VISITS.labels("bad_link").inc()
            return PlainTextResponse("This link is not whole. Try it again from the email.\n", 404, _HEADERS)
        if request.method == "GET":  # no person's browser begins with HEAD
            await recorder.record(tracked)
        if tracked.destination:
            return RedirectResponse(tracked.destination, 302, _HEADERS)
        return Response(_CLEAR_GIF, headers=_HEADERS, media_type="image/gif")

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await (await answer(Request(scope)) if scope["path"].startswith(PATH) else console)(scope, receive, send)

    return app


class _Recorder:
    def __init__(self, intake: TrackingServiceStub) -> None:
        self._intake = intake
        self._unrecorded: dict[tuple[str, bool], asyncio.Task[None]] = {}

    async def record(self, tracked: Tracked) -> None:
        key = tracked.job_id, bool(tracked.destination)
        if key in self._unrecorded or len(self._unrecorded) >= MAX_UNRECORDED:
            VISITS.labels("repeat" if key in self._unrecorded else "lost").inc()
            return
        # The rest of a link can hold a secret, and events go to more readers than the mail does.
        site = _SITE.match(tracked.destination)
        visit = Visit(job_id=tracked.job_id, site=(site[1] + site[2]).lower() if site else "")
        task = self._unrecorded[key] = asyncio.create_task(self._tell_intake(visit))
        task.add_done_callback(lambda _: self._unrecorded.pop(key))
        await asyncio.wait([task], timeout=READER_WAITS_SECONDS)

    async def _tell_intake(self, visit: Visit) -> None:
        for pause in PAUSES_SECONDS:
            await asyncio.sleep(pause)
            try:
                result = await self._intake.RecordVisit(visit, timeout=CALL_SECONDS)
            except Exception as error:
                if not is_outage(error):
                    break
            else:
                VISITS.labels("first" if result.first else "repeat").inc()
                return
        VISITS.labels("lost").inc()
