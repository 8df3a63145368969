"""Resend's SDKs and a generated Go client, unmodified. Node and Go fetch their own packages."""

import json
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
import resend

from tests.support.account import ok, unique_address
from tests.support.docs import CHECKOUT, code_block

PROGRAMS = CHECKOUT / "tests/fixtures/sdks"
RECEIPT, LOGO = bytes([0, 1, 254, 255]), bytes([137, 80])


@pytest.fixture
def plan(stack, account):
    """What each SDK's program is told."""
    soon, later = ((datetime.now(UTC) + timedelta(days=days)).strftime("%Y-%m-%dT%H:%M:%SZ") for days in (1, 2))
    return {
        "SENDY_API_URL": stack.env["SENDY_API_URL"],
        "SENDY_API_KEY": account.key,
        "FROM": account.sender,
        "TO": unique_address(),
        "SOON": soon,
        "LATER": later,
    }


@pytest.fixture
def shell(plan, tmp_path):
    def run(script):
        command = ["bash", "-euo", "pipefail", "-c", script]
        result = subprocess.run(command, cwd=tmp_path, env=os.environ | plan, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def files_in(message):
    parts = [part for part in message.walk() if part.get_filename()]
    return {part.get_filename(): (part.get_content(), part.get_content_disposition()) for part in parts}


def check(returned, plan, account, provider):
    """Each program sends files, then a batch, then an email that it moves and cancels. It lists, and is refused."""
    message = provider.wait_for(plan["TO"]).message
    assert files_in(message) == {"receipt.pdf": (RECEIPT, "attachment"), "logo.png": (LOGO, "inline")}
    assert "<logo>" in [part["Content-ID"] for part in message.walk()]
    assert (message["Reply-To"], returned["to"]) == ("help@example.org", [plan["TO"]])
    assert (returned["page"], returned["has_more"]) == (returned["batch"][::-1], True)
    assert returned["last_event"] == "canceled"
    assert ok(account.api.get(f"/emails/{returned['canceled']}"))["scheduled_at"] == plan["LATER"]
    assert "other.example, is not verified" in returned["refusal"]
    account.wait_for_credits(97)


def test_resends_python_sdk(plan, account, provider, monkeypatch):
    monkeypatch.setattr(resend, "api_url", plan["SENDY_API_URL"] + "/v1")
    monkeypatch.setattr(resend, "api_key", account.key)
    monkeypatch.setenv("no_proxy", "*")
    plain = account.email(to="delivered@simulator.test")
    files = [
        {"filename": "receipt.pdf", "content": list(RECEIPT)},
        {"filename": "logo.png", "content": list(LOGO), "inline_content_id": "logo"},
    ]
    whole = account.email(to=plan["TO"], reply_to="help@example.org", html='<img src="cid:logo">', attachments=files)

    sent = resend.Emails.send(whole, {"idempotency_key": "files"})
    assert resend.Emails.send(whole, {"idempotency_key": "files"})["id"] == sent["id"]
    batch = resend.Batch.send([plain, plain], {"idempotency_key": "batch"})
    later = resend.Emails.send(plain | {"scheduled_at": plan["SOON"]}, {"idempotency_key": "later"})["id"]
    resend.Emails.update({"id": later, "scheduled_at": plan["LATER"]})
    resend.Emails.cancel(later)
    page = resend.Emails.list({"limit": 2, "after": later})
    with pytest.raises(resend.exceptions.ResendError) as refusal:
        resend.Emails.send(plain | {"from": "a@other.example"}, {"idempotency_key": "refused"})
    with pytest.raises(resend.exceptions.ResendError) as keyless:
        resend.Emails.send(plain)

    assert (keyless.value.code, keyless.value.error_type) == (400, "idempotency_key_required")
    returned = {
        "to": resend.Emails.get(sent["id"])["to"],
        "batch": [email["id"] for email in batch["data"]],
        "canceled": later,
        "last_event": resend.Emails.get(later)["last_event"],
        "page": [email["id"] for email in page["data"]],
        "has_more": page["has_more"],
        "refusal": refusal.value.message,
    }
    check(returned, plan, account, provider)


@pytest.mark.external
def test_resends_node_sdk(plan, shell, tmp_path, account, provider):
    shutil.copy(PROGRAMS / "resend.mjs", tmp_path)
    shell("npm install --prefix . --ignore-scripts --no-audit --no-fund resend@6.45.0")
    ok(account.api.post("/streams", json={"name": "weekly", "kind": "bulk"}))
    check(json.loads(shell("node resend.mjs")), plan, account, provider)
    assert [job["recipient"] for job in account.jobs(stream="weekly")] == [plan["TO"]]
    assert provider.wait_for(plan["TO"]).message["List-Unsubscribe"]


@pytest.mark.external
def test_resends_go_sdk(plan, shell, tmp_path, account, provider):
    shutil.copy(PROGRAMS / "resend.go", tmp_path)
    shell("go mod init shop; go get github.com/resend/resend-go/v3@v3.1.1")
    check(json.loads(shell("go run .")), plan, account, provider)


@pytest.mark.external
def test_a_go_grpc_client_made_by_the_documented_steps_sends(shell, tmp_path, account):
    program = code_block("quickstart-grpc.md", "package main").replace("hi@example.com", account.sender)
    (tmp_path / "main.go").write_text(program)
    setting = f"""
        SENDY='{CHECKOUT}'; export GOBIN="$PWD/bin"; PATH="$GOBIN:$PATH"
        protoc() {{ '{sys.executable}' -m grpc_tools.protoc "$@"; }}
        go mod init shop
    """
    printed = shell(setting + code_block("quickstart-grpc.md", "--go_out") + "go run .")

    [job] = account.jobs()
    assert printed.split() == [job["email_id"], "queued"]
