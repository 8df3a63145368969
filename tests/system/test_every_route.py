"""Walks every account's route that the protos declare, with each kind of key."""

import re
import uuid

import grpc
import pytest

from sendy.common.v1.options_pb2 import AUDIENCE_ACCOUNT
from sendy_common.rpc import api
from tests.support.account import ok, refused, tomorrow, unique_address
from tests.support.rpc import bearer, channel
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver

METHODS = [method for service in api.services(AUDIENCE_ACCOUNT) for method in service.methods]
# Written out, and not read from the protos' options, so that a wrong option fails here.
OF_SCOPE_SEND = {"SendEmail", "SendBatch", "UpdateEmail", "CancelEmail", "GetEmail", "GetJob", "ListJobEvents"}
FROM_A_DOMAIN = {"SendEmail", "SendBatch", "UpdateEmail", "ResendJob"}


def verb_of(method):
    return api.http_rule(method).WhichOneof("pattern")


def only_reads(method):
    return verb_of(method) == "get" or method.name == "CheckTemplates"


def path_of(method):
    return getattr(api.http_rule(method), verb_of(method)).removeprefix("/v1")


# What is deleted goes last, and a part before its whole.
ROUTES = sorted(filter(verb_of, METHODS), key=lambda method: (verb_of(method) == "delete", -len(path_of(method))))


class Belongings:
    """One of everything that an account can have, and a good request for each route."""

    def __init__(self, account, receiver):
        def add(path, **body):
            return ok(account.api.post(path, json=body))

        self.account, stream, address = account, f"s{uuid.uuid4().hex}", unique_address()
        webhook = add("/webhooks", url=receiver.url, events=["job.queued"])
        add("/streams", name=stream, kind="transactional", viewable=True)
        add("/streams", name=f"{stream}-unused", kind="transactional")
        add("/suppressions", address=address)
        email = account.send(scheduled_at=tomorrow(), stream=stream)
        [delivery] = eventually(lambda: ok(account.api.get(f"/webhooks/{webhook['id']}/deliveries"))["data"])
        ended = account.send(scheduled_at=tomorrow())
        ok(account.api.post(f"/emails/{ended['id']}/cancel", json={}))
        self.ids = {
            "api-keys": add("/api-keys", scope="send")["id"],
            "deliveries": delivery["id"],
            "domains": add("/domains", name=f"more.{account.domain}")["id"],
            "emails": email["id"],
            "jobs": ended["jobs"][0]["id"],
            "streams": f"{stream}-unused",
            "suppressions": address,
            "templates": add("/templates", name="welcome", subject="Hi", text="Hi")["id"],
            "webhooks": webhook["id"],
        }
        self.bodies = {
            **{name: {"filter": {"subject": "None"}} for name in ("CancelJobs", "ResendJobs", "RetryJobsNow")},
            "CheckTemplates": {"templates": [{"name": "new", "text": "Hi"}]},
            "CreateApiKey": {"scope": "send", "domains": ["elsewhere.example"]},
            "CreateDomain": {"name": f"new.{account.domain}"},
            "CreateErasure": {"address": unique_address()},
            "CreateStream": {"name": "new", "kind": "transactional"},
            "CreateSuppression": {"address": unique_address()},
            "CreateTemplate": {"name": "new", "subject": "Hi", "text": "Hi"},
            "CreateWebhook": {"url": receiver.url, "events": ["job.complained"]},
            "ImportSuppressions": {"entries": [{"address": unique_address()}]},
            "SendBatch": [account.email(scheduled_at=tomorrow())],
            "SendEmail": account.email(scheduled_at=tomorrow()),
            "UpdateCredits": {"low_at": 1},
            "UpdateDomain": {"subdomains": True},
            "UpdateEmail": {"scheduled_at": tomorrow()},
            "UpdateStream": {"viewable": True},
            "UpdateTemplate": {"text": "Hello"},
            "UpdateWebhook": {"enabled": True},
        }

    def call(self, caller, method):
        path = re.sub(r"([\w-]+)/\{\w+\}", lambda step: f"{step[1]}/{self.ids[step[1]]}", path_of(method))
        body = self.bodies.get(method.name, {}) if api.http_rule(method).body else None
        return caller.api.request(verb_of(method), path, json=body, headers={"Idempotency-Key": uuid.uuid4().hex})


@pytest.fixture
def belongings(account):
    with Receiver() as receiver:
        yield Belongings(account, receiver)
    for webhook in ok(account.api.get("/webhooks"))["data"]:
        ok(account.api.delete(f"/webhooks/{webhook['id']}"))


@pytest.mark.parametrize(
    ("limits", "may_call"),
    [
        pytest.param({"scope": "read"}, only_reads, id="read"),
        pytest.param({"scope": "send"}, lambda method: method.name in OF_SCOPE_SEND, id="send"),
        pytest.param({"domains": ["elsewhere.example"]}, lambda method: method.name not in FROM_A_DOMAIN, id="domain"),
    ],
)
def test_a_limited_key_succeeds_on_its_own_routes_and_is_denied_all_others(account, belongings, limits, may_call):
    key = account.with_new_key(**limits)
    answers = {}
    for method in ROUTES:
        response = belongings.call(key, method)
        answers[method.name] = "done" if response.is_success else response.json()["name"]
    assert len(answers) > 50
    assert answers == {method.name: "done" if may_call(method) else "permission_denied" for method in ROUTES}


def test_another_accounts_key_finds_none_of_them_on_any_route(stack, account, belongings):
    stranger = stack.new_account()
    for method in ROUTES:
        if "{" in path_of(method):
            refused(belongings.call(stranger, method), 404, "not_found")
        elif api.submits(method):
            refused(belongings.call(stranger, method), 403, "sender_identity_unavailable")
        elif verb_of(method) == "get":
            listed = str(ok(belongings.call(stranger, method)))
            assert not [each for each in (account.id, *belongings.ids.values()) if each in listed], method.name
    for method in ROUTES:
        if verb_of(method) == "get":
            ok(belongings.call(account, method))


@pytest.mark.parametrize("scope", ["read", "send"])
def test_grpc_denies_what_http_does_and_every_method_that_has_no_route(stack, account, scope):
    key, denied = account.with_new_key(scope=scope), set()
    with channel(stack.port("api")) as connection:
        for method in METHODS:
            call = connection.unary_unary(f"/{method.containing_service.full_name}/{method.name}")
            if call.future(b"", metadata=bearer(key.key), timeout=20).code() == grpc.StatusCode.PERMISSION_DENIED:
                denied.add(method.name)
    allowed = OF_SCOPE_SEND if scope == "send" else {method.name for method in METHODS if only_reads(method)}
    assert denied == {method.name for method in METHODS} - allowed
