"""The last step of a submission: it checks the domain and the stream once more, and makes the jobs."""

from collections.abc import Sequence

from sendy_common.db.database import DEADLINE_SECONDS, Pool
from sendy_common.errors import SendyError
from sendy_intake.jobs import lifecycle
from sendy_intake.jobs import store as job_store
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.jobs.queue import Queue
from sendy_intake.submissions import commit_store, policy
from sendy_intake.submissions.commit_store import Obstacle
from sendy_intake.submissions.store import Claim

Committed = list[Job] | SendyError | None  # None: the claim was no longer pending


async def commit(queue: Queue, claims: Sequence[Claim], deadline_seconds: float = DEADLINE_SECONDS) -> list[Committed]:
    left = {claim.submission_id: claim for claim in claims}
    jobs = {submission_id: _new_jobs(claim) for submission_id, claim in left.items()}
    results: dict[str, Committed] = dict(jobs)
    while left:
        all_jobs = [job for submission_id in left for job in jobs[submission_id]]
        obstacles = await _commit_all(queue.db.send_path, list(left.values()), all_jobs, deadline_seconds)
        if not obstacles:
            queue.wake_relay()
            break
        for submission_id, obstacle in obstacles.items():
            results[submission_id] = _refusal(obstacle)
            del left[submission_id]
    return [results.pop(claim.submission_id, None) for claim in claims]


async def _commit_all(db: Pool, claims: list[Claim], jobs: list[Job], deadline_seconds: float) -> dict[str, Obstacle]:
    first = next(job_store.chunks(jobs))
    if len(first) == len(jobs) and deadline_seconds == DEADLINE_SECONDS:
        return await commit_store.commit(db, claims, jobs)
    async with db.transaction(deadline_seconds) as tx:
        obstacles = await commit_store.commit(tx, claims, first, with_bodies=False)
        if not obstacles:
            await commit_store.copy_bodies(tx, claims)
            await job_store.insert(tx, jobs[len(first) :])
    return obstacles


def _refusal(obstacle: Obstacle) -> SendyError | None:
    if obstacle.kind == "domain":
        return policy.unverified(obstacle.name)
    return policy.unknown_stream(obstacle.name) if obstacle.kind == "stream" else None


def _new_jobs(claim: Claim) -> list[Job]:
    draft, now = claim.draft, claim.made_at
    assert now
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
