"""Senders that behave as the docs ask: on any doubt, they retry with the same key."""

import random
import smtplib
import threading
import time
from dataclasses import dataclass, field

import httpx

from tests.support.account import job_ids_in

GIVE_UP_SECONDS = 300


@dataclass
class Submission:
    account_id: str
    key: str
    recipients: list
    answers: list = field(default_factory=list)  # the job ids of each acknowledgement
    retries: int = 0


class Client(threading.Thread):
    def __init__(self, account, name, seed, jobs_per_second):
        super().__init__(daemon=True, name=name)
        self.account = account
        self.submissions = []
        self.stopping = threading.Event()
        self.failure = None
        self._random = random.Random(f"{seed}/{name}")
        self._jobs_per_second = jobs_per_second

    def run(self):
        started, jobs = time.monotonic(), 0
        try:
            while not self.stopping.wait(max(0, started + jobs / self._jobs_per_second - time.monotonic())):
                key = f"{self.name}-{len(self.submissions)}"
                recipients = [f"{key}-{n}@example.org" for n in range(self._random.choice((1, 1, 2, 5, 20)))]
                submission = Submission(self.account.id, key, recipients)
                self.submissions.append(submission)
                send = self._random.choice((self._by_http, self._by_smtp))
                # Now and then it forgets that it got an answer.
                for _ in range(self._random.choice((1, 1, 1, 2))):
                    submission.answers.append(self._until_answered(send, submission))
                jobs += len(recipients)
        except BaseException as error:
            self.failure = error

    def _until_answered(self, send, submission):
        deadline = time.monotonic() + GIVE_UP_SECONDS
        while time.monotonic() < deadline:
            try:
                if job_ids := send(submission):
                    return job_ids
            except (httpx.TransportError, OSError):
                pass
            submission.retries += 1
            time.sleep(self._random.uniform(0.05, 0.5))
        raise TimeoutError(f"{submission.key} was never acknowledged")

    def _by_http(self, submission):
        body = self.account.email(to=submission.recipients)
        # An impatient client, whose retry overlaps its first try.
        response = self.account.api.post("/emails", json=body, headers={"Idempotency-Key": submission.key}, timeout=2)
        assert response.status_code in (202, 503), response.text
        return response.status_code == 202 and [job["id"] for job in response.json()["jobs"]]

    def _by_smtp(self, submission):
        with smtplib.SMTP("127.0.0.1", self.account.stack.port("smtp"), "chaos.test", timeout=2) as client:
            try:
                client.login("chaos", self.account.key)
                client.mail(self.account.sender)
                for recipient in submission.recipients:
                    client.docmd(f"RCPT TO:<{recipient}>")
                code, text = client.data(self.account.message(key=submission.key))
            except smtplib.SMTPAuthenticationError as error:
                code, text = error.smtp_code, error.smtp_error
        return code // 100 != 4 and job_ids_in((code, text.decode()))
