"""Gives back the content of an email whose stream allows it."""

import asyncio
from functools import partial

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1.content_pb2 import EmailContent
from sendy_common.db.database import Database
from sendy_common.errors import SendyError
from sendy_common.fairness.off_loop import THREADS, OffLoop
from sendy_common.fairness.quotas import Turns
from sendy_common.rpc.auth import Caller
from sendy_common.secrets.sealing import Sealer
from sendy_intake.jobs import bodies
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.search import lookup
from sendy_intake.streams import store
from sendy_intake.streams.content_view import content_view


class Content:
    """A body can be 40 MB, so few are in memory at once, and only one of each account."""

    def __init__(self, db: Database, sealer: Sealer) -> None:
        self._db = db
        self._sealer = sealer
        self._turns = Turns(1)
        self._room = asyncio.Semaphore(THREADS)
        self._off_loop = OffLoop("content")

    async def get_email_content(self, request: IdRequest, caller: Caller) -> EmailContent:
        jobs = await lookup.get_jobs_of_email(self._db, caller.account_id, request.id)
        stream = jobs[0].stream
        if not await store.is_viewable(self._db, caller.account_id, stream):
            message = f"The email's stream, `{stream}`, is not `viewable`. Make it so to read its later emails."
            raise SendyError("permission_denied", message)
        if not await store.was_viewable(self._db, jobs[0].email_id):
            message = f"The stream `{stream}` was not `viewable` when this was first sent, so it stays hidden."
            raise SendyError("permission_denied", message)
        # An erased email has no sender. Its body stays only for another recipient who still waits for it.
        if not jobs[0].sender:
            raise bodies.gone()
        async with self._turns.of(caller.account_id), self._room:
            return await self._off_loop.run(caller.account_id, partial(content_view, await self._body(jobs[0])))

    async def _body(self, job: Job) -> bytes:
        if body := await bodies.read(self._db, self._sealer, job.email_id, job.size_bytes):
            return body
        raise bodies.gone()
