"""Passes checked feedback to intake."""

import grpc
from prometheus_client import Counter

from sendy.intake.v1.internal_pb2 import Feedback
from sendy.intake.v1.internal_pb2_grpc import QueueServiceStub
from sendy_common.errors import from_rpc, unavailable
from sendy_common.runtime.logs import log

FEEDBACK = Counter("sendy_feedback", "Feedback received, by what it told or `ignored`.", ["source", "result"])


def ignore(source: str, why: str, events: int = 1) -> None:
    FEEDBACK.labels(source, "ignored").inc(events)
    log.warning("feedback ignored", source=source, why=why)


async def record(intake: QueueServiceStub, source: str, feedback: Feedback) -> None:
    """Raises `unavailable` unless it is stored or never can be, so that its sender tries again."""
    try:
        await intake.RecordFeedback(feedback)
    except grpc.aio.AioRpcError as error:
        if from_rpc(error).name != "not_found":
            raise unavailable("The feedback could not be stored") from error
        ignore(source, "it names no job of ours")
        return
    FEEDBACK.labels(source, feedback.delivery_status).inc()
    log.info("feedback", source=source, job_id=feedback.job_id, delivery_status=feedback.delivery_status)
