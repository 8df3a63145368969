"""An account as its owner uses it, over real HTTP and SMTP."""

import base64
import re
import smtplib
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from tests.support.waiting import eventually


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refused(response, status, name):
    """Checks the whole error body, and returns its message."""
    body = ok(response, status)
    assert response.headers["content-type"] == "application/json"
    repeated = {"message": body["message"], "type": name, "code": status}
    assert {member: body[member] for member in body if member not in ("field", "errors")} == {
        "statusCode": status,
        "name": name,
        "message": body["message"],
        "error": repeated,
    }
    return body["message"]


def unique_address(label="to"):
    return f"{label}-{uuid.uuid4().hex[:12]}@example.org"


def tomorrow():
    return (datetime.now(UTC) + timedelta(days=1)).isoformat()


def job_ids_in(reply):
    code, text = reply
    assert code == 250, reply
    return re.findall(r"^2\.0\.0 Queued as (\S+)$", text, re.MULTILINE)


class Account:
    def __init__(self, stack, account_id, key, domain, key_id=None):
        self.stack = stack
        self.id = account_id
        self.key = key
        self.key_id = key_id
        self.domain = domain
        self.sender = f"hi@{domain}"
        self.api = stack.client(key)

    def with_new_key(self, scope="full", **limits):
        """The same account, through a key that this one makes."""
        key = ok(self.api.post("/api-keys", json={"scope": scope, **limits}))
        return Account(self.stack, self.id, key["secret"], self.domain, key["id"])

    def prove_domain(self, dns_server, **fields):
        """Adds its domain, publishes the records, and returns it verified."""
        added = ok(self.api.post("/domains", json={"name": self.domain, **fields}))
        dns_server.publish(added)
        assert ok(self.api.post(f"/domains/{added['id']}/verify"))["status"] == "verified"
        return added

    def email(self, **fields):
        return {"from": self.sender, "to": unique_address(), "subject": "Hello", "text": "Hello there", **fields}

    def post(self, body, key=None, path="/emails"):
        return self.api.post(path, json=body, headers={"Idempotency-Key": key or uuid.uuid4().hex})

    def send(self, key=None, **fields):
        """Returns the email."""
        return ok(self.post(self.email(**fields), key), 202)

    def send_job(self, **fields):
        """Returns the id of the email's one job."""
        [job] = self.send(**fields)["jobs"]
        return job["id"]

    def hold_a_job(self):
        """A job that is due, and waits because its account is paused."""
        job_id = self.send_job(scheduled_at=tomorrow())
        self.update(paused=True)
        self.stack.sql("intake", "UPDATE jobs SET next_attempt_at = now() WHERE id = $1", job_id)
        return job_id

    def job(self, job_id):
        return ok(self.api.get(f"/jobs/{job_id}"))

    def jobs(self, **filters):
        return ok(self.api.get("/jobs", params={"limit": 1000, **filters}))["data"]

    def timeline(self, job_id):
        """Oldest first."""
        return ok(self.api.get(f"/jobs/{job_id}/events"))["data"][::-1]

    def wait(self, job_id, status="accepted", *, error=None, seconds=30, **fields):
        def reached():
            job = self.job(job_id)
            assert job | fields | {"status": status} == job
            assert error is None or job.get("error", {}).get("code") == error, job
            return job

        return eventually(reached, seconds)

    def credits(self):
        return ok(self.api.get("/credits"))

    def wait_for_credits(self, available, reserved=0, seconds=30):
        def settled():
            assert self.credits() == {"available": available, "reserved": reserved}
            return True

        eventually(settled, seconds)

    def used(self):
        return sum(day["accepted"] for day in ok(self.api.get("/usage"))["data"])

    def suppressed(self):
        return {entry["address"]: entry["reason"] for entry in ok(self.api.get("/suppressions"))["data"]}

    def grant(self, amount):
        grant = {"amount": amount, "reference": uuid.uuid4().hex}
        ok(self.stack.admin.post(f"/accounts/{self.id}/credits", json=grant))

    def update(self, **changes):
        return ok(self.stack.admin.patch(f"/accounts/{self.id}", json=changes))

    def message(self, *headers, key=None, body="Hello there\r\n"):
        lines = [f"From: {self.sender}", "Subject: Hello", *headers]
        lines += [f"Sendy-Idempotency-Key: {key}"] if key else []
        return ("\r\n".join(lines) + "\r\n\r\n").encode() + (body if isinstance(body, bytes) else body.encode())

    @contextmanager
    def smtp(self):
        with smtplib.SMTP("127.0.0.1", int(self.stack.env["SENDY_SMTP_PORT"]), "client.test", timeout=60) as client:
            client.ehlo()
            code, text = client.docmd("AUTH PLAIN", base64.b64encode(f"\0anyone\0{self.key}".encode()).decode())
            assert code == 235, text
            yield client

    def submit(self, message, recipients, sender=None):
        """Returns the code and text of the final reply."""
        with self.smtp() as client:
            assert client.mail(sender or self.sender, ["SMTPUTF8"])[0] == 250
            for recipient in recipients:
                assert client.docmd("RCPT", f"TO:<{recipient}>")[0] == 250
            code, text = client.data(message)
        return code, text.decode()
