"""The `sendy` command against the real stack."""

import json
import subprocess
import threading
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.account import ok, refused, unique_address
from tests.support.command import Command
from tests.support.stack import SENDY, clean_environment
from tests.support.waiting import eventually

TOMORROW = (datetime.now(UTC) + timedelta(days=1)).isoformat()


@pytest.fixture
def sendy(account):
    return Command.of(account)


@pytest.fixture
def send(account):
    return ("send", "--from", account.sender, "--subject", "Hello", "--text", "Hello there")


@contextmanager
def spoiling_the_first_answer(account, spoiled):
    """Passes sends on to Sendy, but replaces the first answer."""
    answers = []

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answers.append(account.post(body, self.headers["Idempotency-Key"]))
            answer = b"HTTP/1.0 %d \r\n\r\n%s" % (answers[-1].status_code, answers[-1].content)
            self.wfile.write(spoiled if len(answers) == 1 else answer)

    with HTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_every_part_of_a_send_arrives(sendy, account, provider, tmp_path):
    to, bcc = unique_address(), unique_address()
    (tmp_path / "Prüfung.pdf").write_bytes(bytes(range(256)))
    (tmp_path / "logo.png").write_bytes(b"\x89PNG")
    email = sendy.json(
        *("send", "--from", f"Shop <{account.sender}>", "--to", f'"Doe, Ada" <{to}>', "--bcc", bcc),
        *("--reply-to=help@example.org", "--subject=Grüße", "--html-file=-", "--tag=kind=a=b", "--wait=30"),
        *("--header=X-Link: https://example.org", "--attach", tmp_path / "Prüfung.pdf"),
        *("--inline", tmp_path / "logo.png"),
        stdin='\ufeff<img src="cid:logo.png" alt="é">'.encode(),
    )

    assert [(job["recipient"], job["status"]) for job in email["jobs"]] == [(to, "accepted"), (bcc, "accepted")]
    assert email["tags"] == [{"name": "kind", "value": "a=b"}]
    message = provider.wait_for(to).message
    assert [message[name] for name in ("Subject", "Reply-To", "X-Link")] == [
        "Grüße",
        "help@example.org",
        "https://example.org",
    ]
    assert message.get_body(["html"]).get_content().strip() == '<img src="cid:logo.png" alt="é">'
    files = {part.get_filename(): part for part in message.walk()}
    assert files["Prüfung.pdf"].get_content() == bytes(range(256))
    assert files["logo.png"]["Content-ID"] == "<logo.png>"
    account.wait_for_credits(98)
    assert sendy.json("credits") == {"available": 98, "reserved": 0}
    assert sum(day["accepted"] for day in sendy.json("usage", "--start", email["created_at"][:10])) == 2


@pytest.mark.parametrize(
    ("spoiled", "pause"),
    [(b"", "0."), (b"HTTP/1.0 503 \r\n\r\n", "0."), (b"HTTP/1.0 429 \r\nRetry-After: 1\r\n\r\n", "1 s")],
)
def test_a_send_whose_answer_is_lost_is_retried_and_sent_once(sendy, send, account, spoiled, pause):
    with spoiling_the_first_answer(account, spoiled) as url:
        result = sendy.changed(SENDY_API_URL=url)(*send, "--to", unique_address(), "--json")
    assert f"Trying again in {pause}" in result.stderr
    email = json.loads(result.stdout)
    assert email["replayed"]
    assert [job["email_id"] for job in account.jobs()] == [email["id"]]


def test_each_kind_of_refusal_has_its_exit_code(sendy, send, account):
    to = f"--to={unique_address()}"
    sendy(*send, to, "--key=once")
    limited = sendy.changed(SENDY_API_KEY=sendy.json("keys", "create", "CI", "--scope=send")["secret"])

    assert "provider_rejected" in sendy(*send, "--to=reject@simulator.test", "--wait=30", exits=1).stdout
    assert sendy(*send, "--to=nobody", exits=2).stderr.startswith("invalid_request: ")
    assert "--key later" in sendy(*send, to, "--key=later", "--scheduled-at", TOMORROW, "--wait=0", exits=3).stderr
    assert sendy.changed(SENDY_API_KEY="wrong")("credits", exits=4).stderr.startswith("unauthenticated: ")
    assert limited("jobs", "list", exits=4).stderr.startswith("permission_denied: ")
    assert sendy("email", uuid.uuid4(), exits=5).stderr.startswith("not_found: ")
    assert sendy(*send, to, "--key=once", "--html=Other", exits=6).stderr.startswith("idempotency_conflict: ")
    account.update(paused=True)
    refusal = sendy(*send, to, "--json", exits=7)
    assert refusal.stderr.startswith("account_paused: ") and refusal.stdout == ""


def test_cancel_says_whether_it_was_in_time(sendy, account):
    scheduled, sent = account.send(scheduled_at=TOMORROW), account.send()
    account.wait(sent["jobs"][0]["id"])

    assert sendy.json("cancel", scheduled["id"])["jobs"][0]["error"]["code"] == "canceled"
    assert "too late" in sendy("cancel", sent["id"], exits=1).stderr


def test_jobs_are_found_by_their_account_and_by_the_operator(sendy, account):
    to = unique_address()
    tagged = account.send_job(to=to, key="k", tags=[{"name": "kind", "value": "a=b"}])
    newest = account.send_job(scheduled_at=TOMORROW)
    account.wait(tagged)

    def found(*filters):
        return [job["id"] for job in sendy.json("jobs", "list", *filters)]

    assert found("--limit=0") == found("--account", account.id) == found("--after=2020-01-01") == [newest, tagged]
    assert found("--tag=kind=a=b") == found("--tag=kind:a=b") == found("--key=k") == [tagged]
    assert found("--all-accounts", "--recipient", to.upper()) == found("--status=accepted") == [tagged]
    assert found("--before=2020-01-01T12:00+01:00") == []
    table = sendy("jobs", "list", "--limit=1")
    assert newest in table.stdout and tagged not in table.stdout and "--limit 0" in table.stderr
    timeline = sendy.json("jobs", "show", tagged, "--all-accounts")["timeline"]
    assert [entry["type"] for entry in timeline] == ["job.queued", "job.processing", "job.accepted"]
    assert "Stored" in sendy("jobs", "show", tagged).stdout


def test_other_peoples_text_is_shown_and_not_obeyed(sendy, account):
    subject = "[/b] [red]:smile: \x9b2J \u202eabc"
    job_id = account.send_job(subject=subject)

    for arguments in (["list"], ["show", job_id]):
        assert r"[/b] [red]:smile: \x9b2J \u202eabc" in sendy("jobs", *arguments).stdout
    assert sendy.json("jobs", "show", job_id)["subject"] == subject


def test_a_domain_is_added_verified_and_deleted_by_name(sendy, dns_server):
    name = f"Bücher-{uuid.uuid4().hex[:8]}.example"
    domain = sendy.json("domains", "add", name)
    shown = sendy("domains", "verify", name, exits=1).stdout
    assert all(f"  {record['value']}\n" in shown for record in domain["records"] if record["value"])
    assert "There is no TXT record at _sendy." in shown and "no value to copy" in shown

    dns_server.publish(domain)
    assert sendy.json("domains", "verify", name)["status"] == "verified"
    assert sendy.json("domains", "claim", domain["id"])["status"] == "verified"
    assert domain["name"] in sendy("domains", "list").stdout
    sendy("domains", "delete", name, "--yes")
    sendy("domains", "show", name, exits=5)


def test_an_operator_opens_funds_limits_and_closes_an_account(sendy, account):
    opened = sendy.json("accounts", "create", "Shop")["id"]
    key = sendy.json("keys", "create", "App", "--scope=full", "--account", opened)
    owner = sendy.changed(SENDY_API_KEY=key["secret"])
    for amount, reference in ((50, "invoice-1"), (50, "invoice-1"), (-20, "refund-1")):
        sendy("grant", opened, amount, "--reference", reference)
    assert owner.json("credits") == sendy.json("credits", "--account", opened) == {"available": 30, "reserved": 0}
    assert [grant["amount"] for grant in sendy.json("grants", opened)] == [-20, 50]

    trusted = sendy.json("domains", "add", f"mail.{account.domain}", "--account", opened)
    sendy("transfer", account.domain, opened, "--yes")
    verified = {domain["name"] for domain in owner.json("domains", "list") if domain["status"] == "verified"}
    assert verified == {account.domain, trusted["name"]}

    sendy("accounts", "update", opened, "--pause", "--rate-limit=5")
    sendy("accounts", "update", opened, "--resume")
    changed = sendy.json("accounts", "show", opened)
    assert (changed["name"], changed["paused"], changed["rate_limit"]) == ("Shop", False, 5)

    assert key["id"] in owner("keys", "list").stdout
    sendy("keys", "revoke", key["id"], "--account", opened)
    assert sendy.json("keys", "list", "--account", opened) == []
    assert opened in sendy("accounts", "list").stdout
    sendy("accounts", "close", opened, "--yes")
    assert opened not in sendy("accounts", "list").stdout


def test_an_operator_routes_an_account_and_returns_it_to_the_default(sendy, stack, account):
    [name] = eventually(lambda: [each["name"] for each in ok(stack.admin.get("/providers"))["data"]])

    def routes(*options):
        changed = sendy.json("accounts", "update", account.id, *options)
        return changed["providers"], changed["bulk_providers"]

    assert routes(f"--providers={name}, {name}", "--bulk-providers", name) == routes("--resume") == ([name], [name])
    assert f"  {name}\n" in sendy("accounts", "show", account.id).stdout
    assert "'nobody'" in sendy("accounts", "update", account.id, "--providers=nobody", exits=2).stderr
    refused(stack.admin.patch(f"/accounts/{account.id}", json={"providers": [1]}), 400, "invalid_request")
    assert routes("--providers=") == ([], [name])


def test_an_operator_blocks_purges_and_erases(sendy, account):
    to = unique_address()
    block = sendy.json("blocks", "add", to, "--account", account.id)
    blocked = account.send_job(to=to)
    account.wait(blocked, "failed", error="recipient_suppressed")
    assert sendy.json("blocks", "list", "--address", to) == [block]
    sendy("blocks", "remove", block["id"])
    assert sendy.json("blocks", "list", "--address", to) == []

    queued = account.send_job(scheduled_at=TOMORROW)
    assert sendy.json("queue")["queued"] >= 1
    assert sendy.json("purge", account.id, "--yes") == {"canceled": 1}
    account.wait(queued, "failed", error="canceled")
    assert sendy.json("erase", to, "--all-accounts", "--yes") == {"jobs": 1, "warnings": []}
    assert account.job(blocked)["recipient"] == ""


def test_the_audit_exits_with_1_for_a_difference(sendy, stack, account):
    job_id = account.send_job(scheduled_at=TOMORROW)
    stack.sql("billing", "INSERT INTO charges (job_id, account_id) VALUES ($1, $2)", job_id, account.id)
    try:
        findings = sendy.json("audit", "--patience=0", exits=1)
    finally:
        stack.sql("billing", "DELETE FROM charges WHERE job_id = $1", job_id)
    assert f"The job {job_id} is queued, but its hold is charged." in findings["differences"]
    sendy.changed(SENDY_ADMIN_KEY="wrong")("audit", exits=4)


def test_events_are_followed_live_and_can_be_read_again(sendy, stack, account):
    command = [*SENDY, "events", "--json", "--account", account.id, "--count=3"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=clean_environment() | stack.env, **pipes) as follower:
        try:
            assert follower.stderr.readline().startswith("Following")
            job_id = account.send_job()
            lines, errors = follower.communicate(timeout=60)
        finally:
            follower.kill()

    assert (follower.returncode, errors) == (0, "")
    events = [(event["job_id"], event["sequence"], event["type"]) for event in map(json.loads, lines.splitlines())]
    assert events == [(job_id, 1, "job.queued"), (job_id, 2, "job.processing"), (job_id, 3, "job.accepted")]
    again = sendy("events", "--from-start", "--job", job_id, "--type=accepted", "--count=1")
    assert again.stdout.split()[1:3] == ["job.accepted", job_id]
