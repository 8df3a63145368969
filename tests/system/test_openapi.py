"""The OpenAPI documents against the wire. FUZZ_EXAMPLES and FUZZ_SEED make a longer or another run."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import schemathesis

from sendy_common.fields import new_id
from tests.support.account import ok, refused, unique_address
from tests.support.stack import clean_environment
from tests.support.waiting import eventually

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)


def get_without_key(url):
    return httpx.get(url, trust_env=False)


@pytest.fixture
def fuzz(stack, tmp_path):
    def run(url, key, *selection, domain="", ids=None):
        plan = {"started": new_id(), "domain": domain, "ids": ids or {}}
        environment = clean_environment() | {
            "FUZZ_PLAN": json.dumps(plan),
            "SCHEMATHESIS_HOOKS": "tests.support.fuzz_hooks",
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "no_proxy": "*",
        }
        longer = "FUZZ_EXAMPLES" in os.environ
        command = [
            Path(sys.executable).with_name("schemathesis"),
            *("run", url, "--header", f"Authorization: Bearer {key}", *selection),
            f"--checks={','.join(CHECKS)}",
            f"--phases={'examples,coverage,fuzzing,stateful' if longer else 'examples,fuzzing'}",
            f"--max-examples={os.environ.get('FUZZ_EXAMPLES', 12)}",
            f"--seed={os.environ.get('FUZZ_SEED', 1)}",
            *("--generation-database=none", "--suppress-health-check=all", "--no-shrink", "--max-redirects=0"),
            "--request-timeout=60",
        ]
        result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
        print(result.stdout, result.stderr)
        assert result.returncode == 0

    return run


def test_each_listener_serves_a_valid_document_of_its_own_routes(stack):
    api_url, admin_url = stack.env["SENDY_API_URL"], stack.env["SENDY_ADMIN_URL"]
    public, operator = ok(get_without_key(f"{api_url}/v1/openapi.json")), ok(stack.admin.get("/openapi.json"))
    for document in (public, operator):
        schemathesis.openapi.from_dict(document).validate()
    assert {"/v1/emails", "/v1/credits", "/v1/suppressions", "/v1/webhooks"} <= set(public["paths"])
    assert not any(path.startswith("/v1/admin/") for path in public["paths"])
    assert all(path.startswith("/v1/admin/") for path in operator["paths"])
    refused(get_without_key(f"{api_url}/v1/admin/openapi.json"), 404, "not_found")
    refused(get_without_key(f"{admin_url}/v1/admin/openapi.json"), 401, "unauthenticated")


def test_the_document_tells_what_envoy_adds_to_the_protos(account):
    document = ok(account.api.get("/openapi.json"))
    send, batch = (document["paths"][path]["post"] for path in ("/v1/emails", "/v1/emails/batch"))
    for operation in (send, batch):
        assert [status for status in operation["responses"] if status < "400"] == ["202"]
        headers = {each["name"]: each["required"] for each in operation["parameters"]}
        assert headers == {"Idempotency-Key": True}
        assert operation["security"] == [{"ApiKey": []}]
    assert send["description"].startswith("Queues one job for each distinct recipient")
    assert batch["requestBody"]["content"]["application/json"]["schema"]["type"] == "array"
    to = document["components"]["schemas"]["SendEmailRequest"]["properties"]["to"]
    assert [form["type"] for form in to["oneOf"]] == ["string", "array"]


@pytest.mark.slow
def test_fuzzing_an_accounts_routes_finds_no_fault(stack, fuzz):
    account = stack.new_account(credits=100_000)
    email = account.send()
    [domain] = ok(account.api.get("/domains"))["data"]
    ids = {"emails": email["id"], "jobs": email["jobs"][0]["id"], "domains": domain["id"]}
    ids["streams"] = ok(account.api.post("/streams", json={"name": "digest.fuzz.example"}))["name"]
    ids["templates"] = ok(account.api.post("/templates", json={"name": "hello", "text": "Hi {{ name }}"}))["id"]
    ok(account.api.patch("/streams/default", json={"viewable": True}))
    url = stack.env["SENDY_API_URL"] + "/v1/openapi.json"
    try:
        fuzz(url, account.key, "--exclude-tag=Webhook", domain=account.domain, ids=ids)
        assert len(account.jobs()) > 1
    finally:
        ok(stack.admin.delete(f"/accounts/{account.id}"))


@pytest.mark.slow
def test_fuzzing_the_webhook_routes_finds_no_fault(stack, fuzz):
    # With no credits and no test event there is no event at all, so nothing is ever posted to a fuzzed URL.
    account = stack.new_account(credits=0, trusted=False)
    hook = ok(account.api.post("/webhooks", json={"url": "http://127.0.0.1:9/"}))
    url = stack.env["SENDY_API_URL"] + "/v1/openapi.json"
    try:
        fuzz(url, account.key, "--include-tag=Webhook", "--exclude-path-regex=/test$", ids={"webhooks": hook["id"]})
    finally:
        ok(stack.admin.delete(f"/accounts/{account.id}"))


@pytest.mark.slow
def test_fuzzing_the_operators_routes_finds_no_fault(stack, account, fuzz):
    eventually(lambda: ok(stack.admin.get("/providers"))["data"])  # until then, naming one is rightly a 503
    job_id = account.wait(account.send_job())["id"]
    ids = {"accounts": account.id, "jobs": job_id, "holds": job_id}
    for collection in ("api-keys", "domains", "credits"):
        ids[collection] = ok(stack.admin.get(f"/accounts/{account.id}/{collection}"))["data"][0]["id"]
    ids["blocks"] = ok(stack.admin.post("/blocks", json={"address": unique_address(), "account_id": account.id}))["id"]
    fuzz(stack.env["SENDY_ADMIN_URL"] + "/v1/admin/openapi.json", stack.env["SENDY_ADMIN_KEY"], ids=ids)
