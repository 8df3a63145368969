"""Compares what clients were told with what Sendy, its books, Kafka and the provider have."""

import json
import subprocess
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from psycopg.rows import dict_row

from sendy.events.v1.events_pb2 import JobEvent
from sendy_cli.account.figures import FIGURES
from sendy_cli.api import Api
from tests.support.account import ok
from tests.support.database_faults import session
from tests.support.stack import SENDY, clean_environment
from tests.support.topic_reader import account_events, read_topic
from tests.support.waiting import eventually

TOPIC = "sendy.job-events.v1"
MAX_GAP_SECONDS = 30
# Straight from the table, which is far quicker. The audit pages through the same jobs by the API.
JOBS = """
    SELECT id::text, account_id::text, recipient, stream, status, delivery_status, error_code, error_message,
        (ended_at AT TIME ZONE 'UTC')::date::text AS day
    FROM jobs
"""


@dataclass
class Verdict:
    figures: Counter = field(default_factory=Counter)
    problems: list = field(default_factory=list)


def judge(run, patience_seconds=75):
    verdict = Verdict()
    audit = _start_audit(run.stack, patience_seconds)
    with session(run.stack, "intake") as operator:
        all_jobs = {job["id"]: job for job in operator.cursor(row_factory=dict_row).execute(JOBS)}
    # The clerk's mail goes to the simulator, and is erased or stopped on purpose.
    jobs = {job_id: job for job_id, job in all_jobs.items() if job["account_id"] not in run.clerk.account_ids}
    others = {job_id: job for job_id, job in jobs.items() if job["account_id"] != run.abuser.account.id}
    _check_acknowledgements(verdict, run.submissions, others)
    _check_contents(verdict, run)
    if run.plan.host_faults:
        check_gaps(verdict, run.submissions, run.faults)
    _check_deliveries(verdict, run, jobs)
    _check_events(verdict, run.stack, all_jobs)
    _check_account_events(verdict, run, patience_seconds)
    _check_webhooks(verdict, run, jobs, patience_seconds)
    findings = json.loads(audit.communicate()[0])
    verdict.problems += findings["differences"]
    if findings["jobs"] != len(all_jobs):
        verdict.problems.append(f"The API lists {findings['jobs']} of the {len(all_jobs)} jobs")
    _check_figures(verdict, run.stack, all_jobs)  # after the audit, which waits for billing
    for account in run.accounts:
        accepted = sum(job["status"] == "accepted" and job["account_id"] == account.id for job in jobs.values())
        left = run.credits + run.banker.granted[account.id] - accepted
        if (account.used(), account.credits()) != (accepted, {"available": left, "reserved": 0}):
            verdict.problems.append(f"Credit astray: {account.id} has {account.credits()} for {accepted} accepted jobs")
    if internal_errors := run.abuser.answers[500]:
        verdict.problems.append(f"The abusive account got {internal_errors} internal errors")
    verdict.figures["abusive requests"] = run.abuser.answers.total()
    verdict.figures["abusive jobs"] = len(jobs) - len(others)
    verdict.figures.update(run.banker.outcomes)
    verdict.figures["faults"] = len(run.faults)
    verdict.figures.update(f"faults, {fault.kind}" for fault in run.faults)
    return verdict


def _start_audit(stack, patience_seconds):
    """The real command, which works beside the other checks."""
    command = [*SENDY, "audit", "--json", f"--patience={patience_seconds}"]
    return subprocess.Popen(command, env=clean_environment() | stack.env, stdout=subprocess.PIPE)


def _check_acknowledgements(verdict, submissions, jobs):
    promised = set()
    for each in submissions:
        count = len(each.recipients)
        verdict.figures.update({"submissions": 1, "client retries": each.retries, "jobs": count})
        verdict.figures.update({f"jobs, stream {each.stream}": count, "jobs, by template": count * each.by_template})
        if len({tuple(answer) for answer in each.answers}) != 1:
            verdict.problems.append(f"Two sets of jobs: {each.key} was answered {each.answers}")
        for job_id, recipient in zip(each.answers[0], each.recipients, strict=True):
            promised.add(job_id)
            job = jobs.get(job_id, {})
            if (job.get("recipient"), job.get("stream")) != (recipient, each.stream):
                verdict.problems.append(f"Job lost: {job_id} for {recipient} on {each.stream}")
    verdict.problems += [f"Job that no client was told of: {job_id}" for job_id in jobs.keys() - promised]


def check_gaps(verdict, submissions, faults):
    """A gap is a time in which no send by HTTP, or none by SMTP, was acknowledged. One client may wait longer."""
    ways = [[each.answered for each in submissions if each.by_smtp == by_smtp] for by_smtp in (False, True)]
    spans = [span for times in ways for span in pairwise(sorted([faults[0].start, *times, faults[-1].end]))]
    for fault in faults:
        gap = max(end - start for start, end in spans if fault.start <= end and start <= fault.end)
        name = f"gap in s, {fault.kind}, {fault.part}"
        verdict.figures[name] = max(verdict.figures[name], round(gap, 1))
        if gap > MAX_GAP_SECONDS:
            verdict.problems.append(f"No send was taken for {gap:.1f} s: {fault}")
    verdict.figures["longest wait of one client in s"] = round(max(e.answered - e.began for e in submissions), 1)


def _check_contents(verdict, run):
    for each in run.submissions:
        ending, is_bulk = f"\r\n{each.text}\r\n".encode(), each.stream != "default"
        for recipient in each.recipients:
            for copy in run.provider.stored.get(recipient, ()):
                if ending not in copy.content or (b"\nList-Unsubscribe:" in copy.content) != is_bulk:
                    verdict.problems.append(f"Wrong content: {recipient} got {copy.content[-300:]}")


def _check_deliveries(verdict, run, jobs):
    for job in jobs.values():
        copies = run.provider.stored.get(job["recipient"], [])
        is_abusive = job["account_id"] == run.abuser.account.id
        verdict.figures[f"jobs, {job['status']}"] += not is_abusive
        may_fail = "Refused for good" in job["error_message"] or (is_abusive and job["error_code"] == "canceled")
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
    silences = [fault for fault in run.faults if fault.silences_a_dispatcher]
    silenced = sum(
        any(fault.start <= _time(end) and _time(start) <= fault.end for fault in silences)
        for start, end in pairwise(timeline)
        if start["type"] == "job.processing" and end["type"] == "job.retrying"
    )
    verdict.figures.update(
        {
            "duplicates": extra,
            "duplicates, lost confirmation": lost,
            "duplicates, silent dispatcher": min(extra - lost, silenced),
        }
    )
    if extra > lost + silenced:
        verdict.problems.append(f"Unexplained duplicate: {job['id']} arrived {len(copies)} times: {timeline}")


def _time(entry):
    return datetime.fromisoformat(entry["time"]).timestamp()


def _check_events(verdict, stack, jobs):
    last_sequence, last_status = defaultdict(int), {}
    for record in read_topic(stack, TOPIC):
        event = JobEvent.FromString(record.value)
        if event.sequence > last_sequence[event.job_id]:
            if event.sequence != last_sequence[event.job_id] + 1:
                verdict.problems.append(f"Event out of order: {event.job_id} number {event.sequence}")
            last_sequence[event.job_id], last_status[event.job_id] = event.sequence, event.status
    verdict.problems += [f"Event lost: {each}" for each, job in jobs.items() if last_status.get(each) != job["status"]]


def _check_account_events(verdict, run, patience_seconds):
    """The clerk's steps, and every grant and key that the databases hold, whether or not a caller heard of it."""
    owed = set(run.clerk.owed)
    for database, kind, query in (
        ("billing", "credits.granted", "SELECT account_id::text, reference FROM grants"),
        ("intake", "api_key.created", "SELECT account_id::text, id::text FROM api_keys"),
        ("intake", "api_key.revoked", "SELECT account_id::text, id::text FROM revoked_keys"),
    ):
        owed |= {(kind, *row) for row in run.stack.sql(database, query)}
    with suppress(AssertionError):
        eventually(lambda: owed <= _told(run.stack).keys(), patience_seconds, every=1)
    told = _told(run.stack)
    verdict.figures["account events"] = told.total()
    verdict.problems += [f"Account event lost: {' '.join(each)}" for each in sorted(owed - told.keys())]
    # A request that a frozen replica serves late can really pause an account again. These can happen only once.
    once = [each for each in told if each[0] in ("credits.granted", "api_key.created", "api_key.revoked")]
    verdict.problems += [f"Account event made twice: {' '.join(each)}" for each in once if told[each] > 1]


def _check_webhooks(verdict, run, jobs, patience_seconds):
    owed = {(each, f"job.{job['status']}") for each, job in jobs.items() if job["account_id"] == run.accounts[0].id}
    with suppress(AssertionError):
        eventually(lambda: owed <= run.endpoint.taken(), 2 * patience_seconds, every=1)
    verdict.figures["webhook posts"] = len(run.endpoint.posts)
    verdict.problems += [f"Webhook lost: {' '.join(each)}" for each in sorted(owed - run.endpoint.taken())]


def _told(stack):
    return Counter(
        (event.type, event.account_id, about)
        for event in account_events(stack)
        for about in event.job_ids or [event.api_key_id or event.reference or event.domain]
    )


def _check_figures(verdict, stack, jobs):
    """Counts the jobs here, so that it shares no code with the figures or with the audit's recount."""
    counted, billable, shown = Counter(), Counter(), Counter()
    for job in jobs.values():
        if day := job["day"]:
            names = {job["status"], job["delivery_status"]}.intersection(FIGURES)
            names |= {"refused"} if "failed" in names and names & {"bounced", "complained"} else set()
            counted.update((day, job["account_id"], job["stream"], name) for name in names)
            billable[day, job["account_id"], "billed"] += job["status"] == "accepted"
    for row in Api(stack.admin).every("/stats"):
        shown.update({(row["date"], row["account_id"], row["stream"], name): row[name] for name in FIGURES})
    for row in Api(stack.admin).every("/usage"):
        shown[row["date"], row["account_id"], "billed"] += row["accepted"]
    counted += billable
    verdict.figures["daily figures"] = len(counted)
    verdict.problems += [
        f"Figure wrong: {' '.join(key)} is {shown[key]}, but there are {counted[key]} such jobs"
        for key in sorted(counted | shown)
        if counted[key] != shown[key]
    ]
