"""Each client as a user gets it: built here, and installed alone."""

import asyncio
import json
import shutil
import sys

import pytest

from sendy_client import AsyncSendy, Sendy
from tests.support.account import unique_address
from tests.support.checkout import ROOT, UV, run
from tests.support.docs import code_block
from tests.support.lossy_proxy import FAULTS, lossy_proxy
from tests.support.stack import clean_environment
from tests.support.waiting import eventually

EMAILS = 1000


@pytest.fixture(autouse=True)
def direct(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="module")
def node_project(tmp_path_factory):
    folder, copy = tmp_path_factory.mktemp("shop"), tmp_path_factory.mktemp("checkout")
    for part in ("clients/typescript", "protos/generated"):
        shutil.copytree(ROOT / part, copy / part, ignore=shutil.ignore_patterns("node_modules", "dist"))
    run("bash", "-ec", code_block("clients.md", "npm pack"), cwd=folder, env=clean_environment() | {"SENDY": str(copy)})
    assert [each.name for each in folder.glob("node_modules/[!.]*")] == ["sendy-client"]
    return folder


def environment(account, url=None):
    return clean_environment() | {
        "SENDY_API_URL": url or account.stack.env["SENDY_API_URL"],
        "SENDY_API_KEY": account.key,
    }


def check_quick_start(command, containing, folder, account, provider):
    to = unique_address()
    program = code_block("quickstart-http.md", containing).replace("hi@example.com", account.sender)
    program = program.replace("ada@example.org", to)
    printed = {run(*command, input=program, cwd=folder, env=environment(account)) for _ in range(2)}
    assert printed == {job["email_id"] + "\n" for job in account.jobs()} and len(printed) == 1
    assert provider.wait_for(to).message["Subject"] == "Welcome"


@pytest.mark.slow
def test_the_python_package_needs_only_httpx_and_runs_the_quick_start(tmp_path, account, provider):
    run(UV, "build", "--python", sys.executable, "--out-dir", tmp_path, ROOT / "clients/python")
    run(UV, "venv", "--python", sys.executable, tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    run(UV, "pip", "install", "--python", python, *tmp_path.glob("*.whl"))
    assert "Requires: httpx\n" in run(UV, "pip", "show", "--python", python, "sendy-client")
    check_quick_start([python], "from sendy_client", tmp_path, account, provider)


@pytest.mark.external
def test_the_typescript_package_needs_nothing_and_runs_the_quick_start(node_project, account, provider):
    check_quick_start(["node", "--input-type=module"], 'from "sendy-client"', node_project, account, provider)


def by_threads(request, account, url, emails):
    with Sendy(url, account.key) as sendy:
        return [[each.key, each.error or each.email["id"]] for each in sendy.send_many(emails, concurrency=48)]


def by_asyncio(request, account, url, emails):
    async def send():
        async with AsyncSendy(url, account.key) as sendy:
            return await sendy.send_many(emails, concurrency=48)

    return [[each.key, each.error or each.email["id"]] for each in asyncio.run(send())]


def by_node(request, account, url, emails):
    folder = request.getfixturevalue("node_project")
    program = shutil.copy(ROOT / "tests/fixtures/sdks/digest.mjs", folder)
    return json.loads(run("node", program, input=json.dumps(emails), env=environment(account, url)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "clients",
    [(by_threads, by_asyncio), pytest.param((by_node, by_node), marks=pytest.mark.external)],
    ids=["python", "node"],
)
def test_through_a_lossy_proxy_each_email_of_a_digest_arrives_and_is_charged_once(clients, request, stack, provider):
    """The first run is cut short. The rerun has another list, which overlaps it."""
    account = stack.new_account(credits=EMAILS + 10)
    emails = {f"digest/{n}": account.email() for n in range(EMAILS)}
    pairs = list(emails.items())
    with lossy_proxy(stack) as (url, done):
        first = clients[0](request, account, url, dict(pairs[: EMAILS // 2]))
        rerun = clients[1](request, account, url, dict(pairs[EMAILS // 2 - 99 :]))

    assert all(done[fault] for fault in FAULTS)
    assert first[-99:] == rerun[:99]
    account.wait_for_credits(10, seconds=120)
    assert dict(first + rerun) == {job["idempotency_key"]: job["email_id"] for job in account.jobs()}
    assert eventually(lambda: account.used() == EMAILS)
    # Delivery is at least once: on a starved machine a lease can run out, which the job then shows.
    attempts = {job["recipient"]: job["attempts"] for job in account.jobs()}
    assert all(1 <= len(provider.stored[email["to"]]) <= attempts[email["to"]] for email in emails.values())
