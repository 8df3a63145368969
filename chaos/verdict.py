"""Compares what clients were told with what Sendy, its books, Kafka and the provider have."""

import asyncio
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from aiokafka import AIOKafkaConsumer, TopicPartition

from sendy.events.v1.events_pb2 import JobEvent
from sendy_cli.audit import run_audit
from tests.support.account import ok

TOPIC = "sendy.job-events.v1"


@dataclass
class Verdict:
    figures: Counter = field(default_factory=Counter)
    problems: list = field(default_factory=list)


def judge(run, patience_seconds=75):
    verdict = Verdict()
    jobs = _all_jobs(run.stack)
    others = {job_id: job for job_id, job in jobs.items() if job["account_id"] != run.abuser.account.id}
    _check_acknowledgements(verdict, run.submissions, others)
    _check_deliveries(verdict, run, jobs)
    _check_events(verdict, run.stack, jobs)
    verdict.problems += run_audit(run.stack.admin, patience_seconds).differences
    for account in run.accounts:
        accepted = sum(job["status"] == "accepted" and job["account_id"] == account.id for job in jobs.values())
        if (account.used(), account.credits()) != (accepted, {"available": run.credits - accepted, "reserved": 0}):
            verdict.problems.append(f"Credit astray: {account.id} has {account.credits()} for {accepted} accepted jobs")
    if internal_errors := run.abuser.answers[500]:
        verdict.problems.append(f"The abusive account got {internal_errors} internal errors")
    verdict.figures["abusive requests"] = run.abuser.answers.total()
    verdict.figures["abusive jobs"] = len(jobs) - len(others)
    verdict.figures["faults"] = len(run.faults)
    verdict.figures.update(f"faults, {fault.kind}" for fault in run.faults)
    return verdict


def _all_jobs(stack):
    jobs, cursor = {}, ""
    while True:
        page = ok(stack.admin.get("/jobs", params={"limit": 1000, "cursor": cursor}))
        jobs |= {job["id"]: job for job in page["data"]}
        if not (cursor := page["next_cursor"]):
            return jobs


def _check_acknowledgements(verdict, submissions, jobs):
    promised = set()
    for each in submissions:
        verdict.figures.update({"submissions": 1, "client retries": each.retries, "jobs": len(each.recipients)})
        if len({tuple(answer) for answer in each.answers}) != 1:
            verdict.problems.append(f"Two sets of jobs: {each.key} was answered {each.answers}")
        for job_id, recipient in zip(each.answers[0], each.recipients, strict=True):
            promised.add(job_id)
            if jobs.get(job_id, {}).get("recipient") != recipient:
                verdict.problems.append(f"Job lost: {job_id} for {recipient}")
    verdict.problems += [f"Job that no client was told of: {job_id}" for job_id in jobs.keys() - promised]


def _check_deliveries(verdict, run, jobs):
    for job in jobs.values():
        copies = run.provider.stored.get(job["recipient"], [])
        is_abusive, error = job["account_id"] == run.abuser.account.id, job.get("error", {})
        verdict.figures[job["status"]] += not is_abusive
        may_fail = "Refused for good" in error.get("message", "") or (is_abusive and error.get("code") == "canceled")
        if job["status"] == "accepted" and not copies:
            verdict.problems.append(f"Email lost: {job['id']} is accepted, but the provider never had it")
        elif job["status"] != "accepted" and not may_fail:
            verdict.problems.append(f"Job stuck or given up: {job}")
        if len(copies) > 1:
            _trace_duplicates(verdict, run, job, copies)


def _trace_duplicates(verdict, run, job, copies):
    extra = len(copies) - 1
    lost = min(extra, sum(not copy.confirmed for copy in copies))
    timeline = ok(run.stack.admin.get(f"/jobs/{job['id']}/events", params={"limit": 1000}))["data"][::-1]
    silences = [f for f in run.faults if f.part.startswith("dispatcher") and f.kind in ("kill", "freeze")]
    silenced = sum(
        any(fault.start <= _time(end) and _time(start) <= fault.end for fault in silences)
        for start, end in pairwise(timeline)
        if start["type"] == "job.processing" and end["type"] == "job.retrying"
    )
    verdict.figures.update(
        {"duplicates, lost confirmation": lost, "duplicates, silent dispatcher": min(extra - lost, silenced)}
    )
    if extra > lost + silenced:
        verdict.problems.append(f"Unexplained duplicate: {job['id']} arrived {len(copies)} times: {timeline}")


def _time(entry):
    return datetime.fromisoformat(entry["time"]).timestamp()


def _check_events(verdict, stack, jobs):
    last_sequence, last_status = defaultdict(int), {}
    for event in asyncio.run(_all_events(stack)):
        if event.sequence > last_sequence[event.job_id]:
            if event.sequence != last_sequence[event.job_id] + 1:
                verdict.problems.append(f"Event out of order: {event.job_id} number {event.sequence}")
            last_sequence[event.job_id], last_status[event.job_id] = event.sequence, event.status
    verdict.problems += [f"Event lost: {each}" for each, job in jobs.items() if last_status.get(each) != job["status"]]


async def _all_events(stack):
    events = []
    async with AIOKafkaConsumer(
        TOPIC, bootstrap_servers=stack.env["SENDY_KAFKA"], auto_offset_reset="earliest"
    ) as consumer:
        ends = await consumer.end_offsets([TopicPartition(TOPIC, n) for n in consumer.partitions_for_topic(TOPIC)])
        for partition, end in ends.items():
            while await consumer.position(partition) < end:
                for records in (await consumer.getmany(timeout_ms=500)).values():
                    events += [JobEvent.FromString(record.value) for record in records]
    return events
