"""Checks and stores what providers post to their webhooks."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping

from cachetools import TTLCache

from sendy.intake.v1.internal_pb2 import Feedback
from sendy.intake.v1.internal_pb2_grpc import QueueServiceStub
from sendy.intake.v1.subscriptions_pb2_grpc import SubscriptionServiceStub
from sendy_common.errors import SendyError
from sendy_common.fields import storable
from sendy_common.fields.limits import MAX_KEYLESS_BYTES
from sendy_dispatcher.feedback.recording import find_job, ignore, record, record_unsubscribe
from sendy_dispatcher.kinds import Kind
from sendy_dispatcher.kinds.webhook import UNSUBSCRIBED, Event, WebhookKind, read_json
from sendy_dispatcher.marks import Marks

WRITERS = 8  # for all posts together, so that a flood of events leaves intake free to take mail

_LATE_NEWS = ("bounced", "soft_bounced", "complained")

# A job's id or, where the mark is missing, its Message-ID and recipient.
_Name = str | tuple[str, str]
_Job = tuple[_Name, list[Event]]


class Webhooks:
    def __init__(
        self, intake: QueueServiceStub, subscriptions: SubscriptionServiceStub, marks: Marks, kinds: Mapping[str, Kind]
    ) -> None:
        """`kinds` is by provider name."""
        self._intake = intake
        self._subscriptions = subscriptions
        self._marks = marks
        self._kinds = {name: kind for name, kind in kinds.items() if isinstance(kind, WebhookKind)}
        self._writing = asyncio.Semaphore(WRITERS)
        # So that a batch which ran out of time gets further each time that it is sent.
        self._stored: TTLCache[tuple[str, str, bool], bool] = TTLCache(20_000, 3600)

    async def receive(self, source: str, headers: Mapping[str, str], body: bytes) -> None:
        """Returns once every event is stored or ignored. `source` is the name of a kind."""
        provider, kind = self._author(source, headers, body)
        jobs = iter((await asyncio.to_thread(self._events_by_job, kind, body)).items())
        # Each writer takes the next job, so one job's events keep their order.
        ends = await asyncio.gather(
            *(self._store(source, provider, jobs) for _ in range(WRITERS)), return_exceptions=True
        )
        for error in filter(None, ends):
            raise error

    def _author(self, source: str, headers: Mapping[str, str], body: bytes) -> tuple[str, WebhookKind]:
        if len(body) > MAX_KEYLESS_BYTES:
            ignore(source, "it is too large")
            raise SendyError("message_too_large", f"The post is over {MAX_KEYLESS_BYTES // 1024**2} MB.")
        for provider, kind in self._kinds.items():
            if kind.name == source and kind.is_genuine(headers, body):
                return provider, kind
        why = f"it fails the check by the `webhook_key` of every provider with `kind={source}`"
        ignore(source, why)
        raise SendyError("unauthenticated", f"The post was ignored, because {why}.")

    def _events_by_job(self, kind: WebhookKind, body: bytes) -> dict[_Name, list[Event]]:
        post = read_json(body)
        if not isinstance(post, list | dict):
            ignore(kind.name, "it is not JSON that holds events")
            return {}
        by_job: dict[_Name, list[Event]] = defaultdict(list)
        unmarked = 0
        for each in post if isinstance(post, list) else [post]:
            if not (event := kind.read_event(each)):
                continue
            if job_id := self._marks.job_in(event.mark):
                by_job[job_id].append(event)
            elif not event.mark and event.delivery_status in _LATE_NEWS and all(message := kind.read_message(each)):
                by_job[message].append(event)
            else:
                unmarked += 1
        if unmarked:
            ignore(kind.name, "it carries no signed mark of a job", unmarked)
        return by_job

    async def _store(self, source: str, provider: str, jobs: Iterator[_Job]) -> None:
        for name, events in jobs:
            async with self._writing:
                job_id = name if isinstance(name, str) else await find_job(self._intake, *name)
            if not job_id:
                ignore(source, "it carries no mark, and its Message-ID and recipient fit no one job", len(events))
                continue
            for event in events:
                key = (job_id, event.delivery_status, event.from_shared_list)
                if key in self._stored:
                    continue
                feedback = Feedback(
                    job_id=job_id,
                    delivery_status=event.delivery_status,
                    detail=storable(event.detail),
                    from_shared_list=event.from_shared_list,
                    provider=provider,
                )
                async with self._writing:
                    if event.delivery_status == UNSUBSCRIBED:
                        await record_unsubscribe(self._subscriptions, source, job_id)
                    else:
                        await record(self._intake, source, feedback)
                self._stored[key] = True
