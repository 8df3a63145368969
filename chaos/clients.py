"""Senders that behave as the docs ask: on any doubt, they retry with the same key."""

import random
import smtplib
import threading
import time
from dataclasses import dataclass, field

import httpx

from tests.support.account import job_ids_in, ok

GIVE_UP_SECONDS = 300
BULK_STREAM = "news"
TEMPLATE = {"name": "greeting", "subject": "Hello", "text": "Rendered for {{ key }}"}
BATCH_SHARE = 0.15  # of submissions
# A batch averages this many seconds of its client's jobs, so that a fast run needs few more requests than a slow one.
BATCH_SECONDS = 3
BATCH_RECIPIENTS = (5, 20, 50)


@dataclass
class Submission:
    account_id: str
    key: str
    emails: list  # the recipients of each
    stream: str
    by_template: bool
    by_smtp: bool
    answers: list = field(default_factory=list)  # the job ids of each acknowledgement
    retries: int = 0
    began: float = field(default_factory=time.time)
    answered: float = 0  # first

    @property
    def recipients(self):
        return [recipient for email in self.emails for recipient in email]

    @property
    def text(self):
        return f"{'Rendered' if self.by_template else 'Written'} for {self.key}"


def prepare(account):
    ok(account.api.post("/streams", json={"name": BULK_STREAM, "kind": "bulk"}))
    ok(account.api.post("/templates", json=TEMPLATE))


class Client(threading.Thread):
    def __init__(self, account, name, seed, jobs_per_second, queue_has_room):
        super().__init__(daemon=True, name=name)
        self.account = account
        self.submissions = []
        self.jobs = 0  # acknowledged
        self.stopping = threading.Event()
        self.failure = None
        self._random = random.Random(f"{seed}/{name}")
        self._pauses = random.Random()  # apart, so that a seed sends the same mail however often it must retry
        self._jobs_per_second = jobs_per_second
        self._queue_has_room = queue_has_room

    def run(self):
        started = time.monotonic()
        try:
            while not self.stopping.wait(max(0, started + self.jobs / self._jobs_per_second - time.monotonic())):
                if self._queue_has_room.wait(1):
                    self._submit()
        except BaseException as error:
            self.failure = error

    def _submit(self):
        choose, key = self._random.choice, f"{self.name}-{len(self.submissions)}"
        if self._random.random() < BATCH_SHARE:
            most_emails = round(2 * BATCH_SECONDS * self._jobs_per_second / (sum(BATCH_RECIPIENTS) / 3))
            sizes = self._random.choices(BATCH_RECIPIENTS, k=self._random.randint(1, min(100, 1 + most_emails)))
            send = self._by_batch
        else:
            sizes, send = [choose((1, 1, 2, 5, 20))], choose((self._by_http, self._by_smtp))
        emails = [[f"{key}-{email}-{n}@example.org" for n in range(size)] for email, size in enumerate(sizes)]
        by_smtp = send == self._by_smtp
        by_template = not by_smtp and choose((True, False, False))
        stream = choose(("default", "default", BULK_STREAM))
        submission = Submission(self.account.id, key, emails, stream, by_template, by_smtp)
        self.submissions.append(submission)
        # Now and then it forgets that it got an answer, or hangs up before the answer can come.
        for _ in range(choose((1, 1, 1, 1, 1, 2))):
            submission.answers.append(self._until_answered(send, submission, hangs_up=self._random.random() < 0.1))
            submission.answered = submission.answered or time.time()
        self.jobs += sum(sizes)

    def _until_answered(self, send, submission, hangs_up):
        # An impatient client, whose retry overlaps its first try.
        patience_seconds = 2 + len(submission.recipients) / 100
        deadline, seconds = time.monotonic() + GIVE_UP_SECONDS, 0.03 if hangs_up else patience_seconds
        while time.monotonic() < deadline:
            try:
                if job_ids := send(submission, seconds):
                    return job_ids
            except (httpx.TransportError, OSError):
                pass
            submission.retries += 1
            seconds = patience_seconds
            time.sleep(self._pauses.uniform(0.05, 0.5))
        raise TimeoutError(f"{submission.key} was never acknowledged")

    def _email(self, submission, recipients):
        template = {"template": {"id": TEMPLATE["name"], "variables": {"key": submission.key}}}
        content = template if submission.by_template else {"subject": "Hello", "text": submission.text}
        return {"from": self.account.sender, "to": recipients, "stream": submission.stream, **content}

    def _post(self, path, body, submission, seconds):
        response = self.account.api.post(path, json=body, headers={"Idempotency-Key": submission.key}, timeout=seconds)
        assert response.status_code in (202, *self.account.stack.try_again_statuses), response.text
        return response.status_code == 202 and response.json()

    def _by_http(self, submission, seconds):
        email = self._post("/emails", self._email(submission, submission.recipients), submission, seconds)
        return email and [job["id"] for job in email["jobs"]]

    def _by_batch(self, submission, seconds):
        emails = [self._email(submission, recipients) for recipients in submission.emails]
        batch = self._post("/emails/batch", emails, submission, seconds)
        return batch and [job["id"] for email in batch["data"] for job in email["jobs"]]

    def _by_smtp(self, submission, seconds):
        stream = f"Sendy-Stream: {submission.stream}"
        with smtplib.SMTP("127.0.0.1", self.account.stack.port("smtp"), "chaos.test", timeout=seconds) as client:
            try:
                client.login("chaos", self.account.key)
                client.mail(self.account.sender)
                for recipient in submission.recipients:
                    client.docmd(f"RCPT TO:<{recipient}>")
                code, text = client.data(self.account.message(stream, key=submission.key, body=submission.text))
            except smtplib.SMTPAuthenticationError as error:
                code, text = error.smtp_code, error.smtp_error
        return code // 100 != 4 and job_ids_in((code, text.decode()))
