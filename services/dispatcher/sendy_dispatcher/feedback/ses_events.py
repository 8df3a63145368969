"""Reads the events that SES publishes."""

from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from sendy.intake.v1.internal_pb2 import Feedback
from sendy_common.fields import is_id, storable
from sendy_common.mail.hardness import is_hard
from sendy_dispatcher.feedback.reports import NOT_COMPLAINTS
from sendy_dispatcher.kinds.base import MARK_KEY
from sendy_dispatcher.kinds.ses import JOB_TAG
from sendy_dispatcher.marks import HEADER, Marks

# SES refused these itself, from lists that every account of ours shares.
_SHARED_LISTS = {
    "Suppressed",
    "OnAccountSuppressionList",
    "OnTenantSuppressionList",
    "EmailValidationSuppressed",
    "UnsubscribedRecipient",
}


class _Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _Mail(_Model):
    tags: dict[str, list[str]] = {}
    headers: list[dict[str, str]] = []


class SesEvent(_Model):
    event_type: str = ""  # from a configuration set
    notification_type: str = ""  # from an identity
    mail: _Mail
    bounce: dict[str, Any] = {}
    complaint: dict[str, Any] = {}
    delivery: dict[str, Any] = {}
    delivery_delay: dict[str, Any] = {}
    reject: dict[str, Any] = {}

    def job_id(self, marks: Marks) -> str | None:
        if job_ids := self.mail.tags.get(JOB_TAG):
            return job_ids[0] if is_id(job_ids[0]) else None
        if marked := self.mail.tags.get(MARK_KEY):
            return marks.job_in(marked[0])
        # An identity's notifications have no tags, but can be set to include the original headers.
        ours = (each.get("value", "") for each in self.mail.headers if each.get("name", "").lower() == HEADER.lower())
        return marks.job_in(next(ours, ""))

    def feedback(self) -> Feedback | None:
        """None for the kinds that change nothing, such as Open."""
        match self.event_type or self.notification_type:
            case "Send":  # proves only that SES took it
                return _feedback("unknown", "")
            case "Delivery":
                return _feedback("delivered", self.delivery.get("smtpResponse"))
            case "DeliveryDelay":
                delay = self.delivery_delay
                return _feedback("delayed", delay.get("delayType"), *_diagnostics(delay.get("delayedRecipients")))
            case "Reject":
                return _feedback("soft_bounced", "Rejected by SES:", self.reject.get("reason"))
            case "Bounce":
                kind, subtype = self.bounce.get("bounceType"), str(self.bounce.get("bounceSubType", ""))
                said = " ".join(map(str, filter(None, _diagnostics(self.bounce.get("bouncedRecipients")))))
                shared = subtype in _SHARED_LISTS
                hard = kind == "Permanent" and (shared or is_hard("", said, called_permanent=True))
                return _feedback("bounced" if hard else "soft_bounced", kind, subtype, said, shared=shared)
            case "Complaint":
                kind, subtype = (
                    self.complaint.get("complaintFeedbackType"),
                    str(self.complaint.get("complaintSubType")),
                )
                if subtype in _SHARED_LISTS:  # SES did not send it, so nobody complained of this message
                    return _feedback("bounced", "Complaint", subtype, shared=True)
                return None if kind in NOT_COMPLAINTS else _feedback("complained", "Complaint", kind)
        return None


def _diagnostics(recipients: Any) -> list[Any]:
    listed = recipients if isinstance(recipients, list) else []
    return [each.get("diagnosticCode") for each in listed if isinstance(each, dict)]


def _feedback(delivery_status: str, *words: Any, shared: bool = False) -> Feedback:
    detail = storable(" ".join(str(word) for word in words if word))
    return Feedback(delivery_status=delivery_status, detail=detail, from_shared_list=shared)
