"""The routes to which providers post their events."""

from dataclasses import dataclass

from google.api.httpbody_pb2 import HttpBody
from pydantic import ValidationError

from sendy.dispatcher.v1.feedback_pb2 import ReceiveSnsResponse, ReceiveWebhookResponse
from sendy.intake.v1.internal_pb2_grpc import QueueServiceStub
from sendy_common.errors import SendyError, invalid, is_unavailable
from sendy_common.rpc.auth import Caller
from sendy_common.runtime.logs import log
from sendy_dispatcher.feedback.recording import ignore, record
from sendy_dispatcher.feedback.ses_events import SesEvent
from sendy_dispatcher.feedback.sns import Post, Sns
from sendy_dispatcher.feedback.webhooks import Webhooks
from sendy_dispatcher.marks import Marks

MAX_POST_BYTES = 1024 * 1024  # SNS carries 256 KB, and JSON escapes can triple it


@dataclass
class FeedbackServicer:
    intake: QueueServiceStub
    sns: Sns
    marks: Marks
    webhooks: Webhooks

    async def receive_sendgrid(self, request: HttpBody, caller: Caller) -> ReceiveWebhookResponse:
        return await self._receive("sendgrid", request, caller)

    async def receive_mailgun(self, request: HttpBody, caller: Caller) -> ReceiveWebhookResponse:
        return await self._receive("mailgun", request, caller)

    async def receive_postmark(self, request: HttpBody, caller: Caller) -> ReceiveWebhookResponse:
        return await self._receive("postmark", request, caller)

    async def receive_sns(self, request: HttpBody, _: Caller) -> ReceiveSnsResponse:
        try:
            post = _read_post(request.data)
            await self.sns.verify(post)
        except SendyError as error:
            if not is_unavailable(error):
                ignore("ses", error.message)
            raise
        if post.Type == "SubscriptionConfirmation":
            await self.sns.confirm(post)
            log.info("subscription confirmed", topic=post.TopicArn)
        elif post.Type == "Notification":
            await self._hear(post.Message)
        return ReceiveSnsResponse()

    async def _receive(self, kind: str, request: HttpBody, caller: Caller) -> ReceiveWebhookResponse:
        await self.webhooks.receive(kind, caller.headers, request.data)
        return ReceiveWebhookResponse()

    async def _hear(self, message: str) -> None:
        try:
            event = SesEvent.model_validate_json(message)
        except ValidationError:
            ignore("ses", "it is not an SES event")
            return
        job_id, feedback = event.job_id(self.marks), event.feedback()
        if job_id is None:
            ignore("ses", "it names no job")
        elif feedback:
            feedback.job_id = job_id
            await record(self.intake, "ses", feedback)


def _read_post(body: bytes) -> Post:
    try:
        return Post.model_validate_json(body[:MAX_POST_BYTES])
    except ValidationError:
        raise invalid("The body is not an SNS message. Turn off raw message delivery.") from None
