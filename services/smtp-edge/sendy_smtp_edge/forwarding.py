"""Passes finished messages to intake: small ones in batches, large ones alone.

A batch is answered only when its slowest message is, so each account has batches of its own.
"""

import asyncio
from collections.abc import Sequence
from functools import partial

from sendy.intake.v1.internal_pb2 import MimeResult, MimeSubmission, SubmitMimeRequest, SubmitMimeResponse
from sendy_common.errors import SendyError, unavailable
from sendy_common.fairness.batcher import Batcher, Batchers
from sendy_common.fairness.quotas import Turns
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_smtp_edge.call_streams import Call

INTAKE_SECONDS = 25
MAX_BATCH_BYTES = 1024 * 1024
RECIPIENT_BYTES = 1024  # what a recipient weighs, which keeps a batch to about 1,000 jobs
# A large message is copied several times on its way out. One account can never have every turn.
LARGE_AT_ONCE = 3
LARGE_AT_ONCE_FOR_AN_ACCOUNT = 2
REGROUP_SECONDS = 0.008

Message = tuple[MimeSubmission, bytes]  # the envelope and the content, apart until they are sent to spare a copy
Submit = Call[SubmitMimeRequest, SubmitMimeResponse]


class Forwarder:
    def __init__(self, submit_small: Submit, submit_large: Submit) -> None:
        self._submit_large = submit_large
        self._large_turns = asyncio.Semaphore(LARGE_AT_ONCE)
        self._own_large_turns = Turns(LARGE_AT_ONCE_FOR_AN_ACCOUNT)
        self._batchers: Batchers[Message, MimeResult] = Batchers(
            partial(
                Batcher,
                partial(_submit, submit_small),
                weigh=_weight,
                max_batch_weight=MAX_BATCH_BYTES,
                max_waiting_weight=64 * MAX_BATCH_BYTES,
                regroup_seconds=REGROUP_SECONDS,
            )
        )

    async def forward(self, envelope: MimeSubmission, content: bytes) -> Sequence[str]:
        """Returns the job ids."""
        if len(content) > LARGE_MESSAGE_BYTES:
            async with self._own_large_turns.of(envelope.account_id), self._large_turns:
                [result] = await _submit(self._submit_large, [(envelope, content)])
        else:
            result = await self._batchers.submit(envelope.account_id, (envelope, content))
        if result.error_name:
            raise SendyError(result.error_name, result.error_message)
        return result.job_ids


async def _submit(submit: Submit, messages: list[Message]) -> Sequence[MimeResult]:
    request = SubmitMimeRequest(submissions=[envelope for envelope, _ in messages])
    for submission, (_, content) in zip(request.submissions, messages, strict=True):
        submission.content = content
    try:
        response = await submit(request, timeout=INTAKE_SECONDS)
    except Exception as error:
        # Always an outage: the batcher must not repeat messages without keys, which would make new jobs.
        raise unavailable("The message could not be stored") from error
    return response.results


def _weight(message: Message) -> int:
    envelope, content = message
    return len(content) + RECIPIENT_BYTES * len(envelope.recipients)
