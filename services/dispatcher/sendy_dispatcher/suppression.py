"""Asks suppression which jobs may go, and watches for its return when it does not answer."""

from collections.abc import Sequence

from sendy.intake.v1 import internal_pb2 as pb
from sendy.suppression.v1.internal_pb2 import CheckRequest, Recipient
from sendy.suppression.v1.internal_pb2_grpc import CheckServiceStub
from sendy_common.runtime.logs import log

CHECK_SECONDS = 3


class Suppression:
    name = "(suppression)"  # which no provider's can be

    def __init__(self, service: CheckServiceStub) -> None:
        self._service = service
        self._was_away = False

    async def reasons(self, jobs: Sequence[pb.LeasedJob]) -> Sequence[str] | None:
        """For each job, what blocks it, if anything. None if there was no answer."""
        try:
            recipients = [Recipient(account_id=j.account_id, address=j.recipient, stream=j.stream) for j in jobs]
            request = CheckRequest(recipients=recipients)
            answer = await self._service.Check(request, timeout=CHECK_SECONDS, wait_for_ready=True)
            return [reason for _, reason in zip(jobs, answer.reasons, strict=True)]
        except Exception as error:
            log.warning("suppression check failed", cause=str(error)[:300])
            self._was_away = True
            return None

    async def has_come_back(self) -> bool:
        if not self._was_away or await self.reasons([]) is None:
            return False
        self._was_away = False
        return True
