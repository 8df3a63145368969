"""The last step of a submission: one transaction that checks the domain and the stream, and makes the jobs."""

from collections.abc import Sequence
from datetime import datetime

from sendy_common.database import DEADLINE_SECONDS
from sendy_common.errors import SendyError
from sendy_intake.domains import senders_store
from sendy_intake.jobs import lifecycle
from sendy_intake.jobs import store as job_store
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.jobs.queue import Queue
from sendy_intake.streams import store as stream_store
from sendy_intake.submissions import policy, store
from sendy_intake.submissions.store import Claim

Committed = list[Job] | SendyError | None  # None: the claim was no longer pending


async def commit(queue: Queue, claims: Sequence[Claim], deadline_seconds: float = DEADLINE_SECONDS) -> list[Committed]:
    results: list[Committed] = [None] * len(claims)
    async with queue.db.send_path.transaction(deadline_seconds) as tx:
        domains = await senders_store.lock(
            tx, ((each.draft.account_id, e.domain) for each in claims for e in each.draft.emails)
        )
        missing = await stream_store.lock_missing(tx, {pair for each in claims for pair in _streams(each)})
        allowed: dict[str, int] = {}
        for index, claim in enumerate(claims):
            lost = [e.domain for e in claim.draft.emails if (claim.draft.account_id, e.domain) not in domains]
            if lost:
                results[index] = policy.unverified(lost[0])
            elif deleted := missing & _streams(claim):
                results[index] = policy.unknown_stream(deleted.pop()[1])
            else:
                allowed.setdefault(claim.submission_id, index)
        finished = await store.finish(tx, list(allowed))
        winners = [index for submission_id, index in allowed.items() if submission_id in finished]
        if winners:
            now = max(domain["now"] for domain in domains.values())
            jobs = {index: _new_jobs(claims[index], now) for index in winners}
            await store.add_emails(tx, [claims[index] for index in winners])
            await job_store.insert(tx, [job for each in jobs.values() for job in each])
            results = [jobs.get(index, result) for index, result in enumerate(results)]
    queue.wake_relay()
    return results


def _streams(claim: Claim) -> set[tuple[str, str]]:
    return {(claim.draft.account_id, email.stream) for email in claim.draft.emails}


def _new_jobs(claim: Claim, now: datetime) -> list[Job]:
    draft = claim.draft
    pairs = ((email, recipient) for email in draft.emails for recipient in email.recipients)
    jobs = [
        Job(
            id=job_id,
            email_id=email.id,
            account_id=draft.account_id,
            recipient=recipient.text,
            size_bytes=len(email.content),
            sender=email.sender,
            domain=email.domain,
            envelope_sender=email.envelope_sender,
            subject=email.subject,
            message_id=email.message_id,
            idempotency_key=draft.key,
            tags_json=email.tags_json,
            request_id=draft.request_id,
            scheduled_at=email.scheduled_at,
            stream=email.stream,
            api_key_id=draft.api_key_id or None,
            to_count=email.to_count,
            expires_at=email.expires_at,
            created_at=now,
            updated_at=now,
            read_at=now,
        )
        for job_id, (email, recipient) in zip(claim.job_ids, pairs, strict=True)
    ]
    for job in jobs:
        lifecycle.enqueue(job)
    return jobs
