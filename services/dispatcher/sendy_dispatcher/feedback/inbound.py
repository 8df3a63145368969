"""The SMTP port for bounce mail and complaint reports. It relays nothing."""

import asyncio
from typing import Any

from sendy.intake.v1.internal_pb2 import Feedback
from sendy.intake.v1.internal_pb2_grpc import QueueServiceStub
from sendy_common.fields import storable
from sendy_common.mail.smtp_server import Dialogue, Port
from sendy_dispatcher.feedback.recording import ignore, record
from sendy_dispatcher.feedback.reports import read_report
from sendy_dispatcher.marks import Marks

MAX_RECIPIENTS = 100  # RFC 5321 4.5.3.1.8


class ReportDialogue(Dialogue):
    def __init__(self, port: Port, intake: QueueServiceStub, marks: Marks, **options: Any) -> None:
        super().__init__(port, auth_exclude_mechanism=("PLAIN", "LOGIN"), **options)
        self._intake = intake
        self._marks = marks

    def add_recipient(self, recipients: list[str], address: str) -> str:
        postmasters = ("postmaster", f"postmaster@{self.hostname.lower()}")  # RFC 5321 4.5.1
        if address.rpartition("@")[2].lower() != self._marks.bounce_domain and address.lower() not in postmasters:
            return "550 5.7.1 This server takes only bounces and complaint reports, and relays nothing."
        if len(recipients) >= MAX_RECIPIENTS:
            return "452 4.5.3 Too many recipients."
        recipients.append(address)
        return "250 2.1.5 OK"

    async def take_message(self, sender: str, recipients: list[str], content: bytes) -> str:
        # Even junk is accepted: a refusal would only breed another bounce, or help a forger to guess.
        report = await asyncio.to_thread(read_report, content)
        if report is None:
            ignore("mail", "it is not a bounce or a complaint")
            return "250 2.0.0 OK"
        for mark in [report.mark] if report.mark else recipients:
            if job_id := self._marks.job_in(mark):
                feedback = Feedback(
                    job_id=job_id, delivery_status=report.delivery_status, detail=storable(report.detail)
                )
                await record(self._intake, "mail", feedback)
            else:
                ignore("mail", "it carries no signed mark of a job")
        return "250 2.0.0 OK"
