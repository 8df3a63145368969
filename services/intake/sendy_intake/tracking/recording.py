"""Records a job's first open and first click, for the console, which has checked the link."""

import asyncio
from functools import partial

from sendy.intake.v1 import tracking_pb2 as pb
from sendy_common.fairness.quotas import Quota, Turns
from sendy_common.fields import path_id
from sendy_common.rpc.auth import Caller
from sendy_intake.jobs import lifecycle, store
from sendy_intake.jobs.queue import Queue

MAX_WAITING_CALLS = 1000


class Visits:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._lookups = asyncio.Semaphore(2)  # until the job is found, there is no account to charge
        self._waiting = Quota("opens and clicks", MAX_WAITING_CALLS, assured=10)
        self._turns = Turns(2)

    async def record_visit(self, request: pb.Visit, _: Caller) -> pb.VisitResult:
        rule = partial(lifecycle.record_click, site=request.site) if request.site else lifecycle.record_open
        async with self._lookups:
            jobs = await store.get(self._queue.db, [path_id(request.job_id, "job")])
        for job in jobs:
            rule(job)  # on a copy, so that a repeat locks and writes nothing
            if job.unsaved_events:
                with self._waiting.take(job.account_id, 1):
                    async with self._turns.of(job.account_id):
                        changed = await self._queue.change([job.id], rule)
                return pb.VisitResult(first=any(each.unsaved_events for each in changed))
        return pb.VisitResult()
