"""Passes checked feedback to intake."""

from collections.abc import Awaitable

import grpc
from prometheus_client import Counter

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1.internal_pb2 import Feedback, FindSentRequest
from sendy.intake.v1.internal_pb2_grpc import QueueServiceStub
from sendy.intake.v1.subscriptions_pb2_grpc import SubscriptionServiceStub
from sendy_common.errors import from_rpc, unavailable
from sendy_common.runtime.logs import log
from sendy_dispatcher.kinds.webhook import UNSUBSCRIBED

FEEDBACK = Counter("sendy_feedback", "Feedback received, by what it told or `ignored`.", ["source", "result"])


def ignore(source: str, why: str, events: int = 1) -> None:
    FEEDBACK.labels(source, "ignored").inc(events)
    log.warning("feedback ignored", source=source, why=why)


async def find_job(intake: QueueServiceStub, message_id: str, recipient: str) -> str:
    """Empty if there is no one such job."""
    try:
        return (await intake.FindSent(FindSentRequest(message_id=message_id, recipient=recipient))).job_id
    except grpc.aio.AioRpcError as error:
        raise unavailable("The feedback could not be stored") from error


async def record(intake: QueueServiceStub, source: str, feedback: Feedback) -> None:
    await _store(intake.RecordFeedback(feedback), source, feedback.job_id, feedback.delivery_status)


async def record_unsubscribe(intake: SubscriptionServiceStub, source: str, job_id: str) -> None:
    await _store(intake.Unsubscribe(IdRequest(id=job_id)), source, job_id, UNSUBSCRIBED)


async def _store(call: Awaitable[object], source: str, job_id: str, result: str) -> None:
    """Raises `unavailable` unless it is stored or never can be, so that its sender tries again."""
    try:
        await call
    except grpc.aio.AioRpcError as error:
        if from_rpc(error).name != "not_found":
            raise unavailable("The feedback could not be stored") from error
        ignore(source, "it names no job of ours")
        return
    FEEDBACK.labels(source, result).inc()
    log.info("feedback", source=source, job_id=job_id, delivery_status=result)
