"""Passes finished messages to intake: small ones in batches, large ones alone."""

import asyncio
from collections.abc import Sequence

from sendy.intake.v1.internal_pb2 import MimeResult, MimeSubmission, SubmitMimeRequest
from sendy.intake.v1.internal_pb2_grpc import MimeServiceStub
from sendy_common.batcher import Batcher
from sendy_common.errors import SendyError, unavailable
from sendy_common.limits import LARGE_MESSAGE_BYTES

INTAKE_SECONDS = 25
MAX_BATCH_BYTES = 1024 * 1024
LARGE_AT_ONCE = 2


class Forwarder:
    def __init__(self, intake: MimeServiceStub) -> None:
        self._intake = intake
        self._large_turns = asyncio.Semaphore(LARGE_AT_ONCE)
        self._batcher: Batcher[tuple[MimeSubmission, int], MimeResult] = Batcher(
            lambda items: self._submit([submission for submission, _ in items]),
            weigh=lambda item: item[1],
            max_batch_weight=MAX_BATCH_BYTES,
            max_waiting_weight=64 * MAX_BATCH_BYTES,
        )

    async def forward(self, submission: MimeSubmission, size_bytes: int) -> Sequence[str]:
        """Returns the job ids."""
        if size_bytes > LARGE_MESSAGE_BYTES:
            async with self._large_turns:
                [result] = await self._submit([submission])
        else:
            result = await self._batcher.submit((submission, size_bytes))
        if result.error_name:
            raise SendyError(result.error_name, result.error_message)
        return result.job_ids

    async def _submit(self, submissions: list[MimeSubmission]) -> Sequence[MimeResult]:
        try:
            response = await self._intake.SubmitMime(SubmitMimeRequest(submissions=submissions), timeout=INTAKE_SECONDS)
        except Exception as error:
            # Always an outage: the batcher must not repeat messages without keys, which would make new jobs.
            raise unavailable("The message could not be stored") from error
        return response.results
