"""Sends an ended job's message again. From its draft on, a resend is an ordinary submission."""

from dataclasses import dataclass

from sendy_common.db.database import Database
from sendy_common.errors import SendyError, invalid
from sendy_common.rpc.auth import Caller, domain_refusal
from sendy_common.runtime import logs
from sendy_common.secrets.sealing import Sealer
from sendy_intake.actions import store
from sendy_intake.jobs import bodies
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.submissions import fingerprint
from sendy_intake.submissions.draft import Draft
from sendy_intake.submissions.from_stored import email_from_stored
from sendy_intake.submissions.intake import Intake
from sendy_intake.submissions.submit import Receipt


@dataclass
class Resender:
    db: Database
    sealer: Sealer
    intake: Intake

    async def resend(self, job: Job, caller: Caller, key: str) -> Receipt:
        """Under the caller's own key. What refuses it goes into the draft, so that a replay still gets through."""
        content, refusal = b"", domain_refusal(caller.domains, [job.domain])
        if not job.ended_at:
            refusal = refusal or invalid(f"The job is still {job.status}. Only one that has ended can be resent.")
        elif not refusal and await store.has_content(self.db, job.id):
            content = await bodies.read(self.db, self.sealer, job.email_id, job.size_bytes)
        return await self._submit(job, content, caller, "api", key, refusal)

    async def resend_once(self, job: Job, content: bytes, caller: Caller) -> Receipt:
        """The key is the job's id, in a key space of its own, so of two runs at once only one resends it."""
        return await self._submit(job, content, caller, "resend", job.id, None)

    async def _submit(
        self, job: Job, content: bytes, caller: Caller, key_space: str, key: str, refusal: SendyError | None
    ) -> Receipt:
        def make() -> Draft:
            return Draft(
                job.account_id,
                key_space,
                key,
                fingerprint.of_resend(job.id),
                [email_from_stored(job, content)] if content else [],
                logs.request_id.get(),
                refusal=refusal or (None if content else bodies.gone()),
                api_key_id=caller.key_id,
            )

        return await self.intake.submit(job.account_id, make, jobs=1, size_bytes=len(content))
