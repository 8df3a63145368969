"""Walks every account's route that the protos declare, with each kind of key."""

import re
import uuid
from types import SimpleNamespace

import grpc
import pytest

from sendy.common.v1 import options_pb2
from sendy.common.v1.options_pb2 import AUDIENCE_ACCOUNT, AUDIENCE_OPERATOR
from sendy_common.rpc import api
from tests.support.account import ok, refused, tomorrow, unique_address
from tests.support.rpc import bearer, channel
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver

METHODS = [method for service in api.services(AUDIENCE_ACCOUNT) for method in service.methods]
# Written out, and not read from the protos' options, so that a wrong option fails here.
OF_SCOPE_SEND = {"SendEmail", "SendBatch", "UpdateEmail", "CancelEmail", "GetEmail", "GetJob", "ListJobEvents"}
FROM_A_DOMAIN = {"SendEmail", "SendBatch", "UpdateEmail", "CancelEmail", "CancelJob", "ResendJob"}
FROM_A_DOMAIN |= {"CreateDomain", "UpdateDomain", "DeleteDomain", "VerifyDomain", "ClaimDomain", "CreateDkimKey"}
FROM_A_DOMAIN |= {"DeleteNextDkimKey", "RevokeApiKey"}
ALSO_OF_SCOPE_SUPPORT = {"ResendJob", "CancelJob", "CancelEmail", "CreateSuppression", "DeleteSuppression"}
NOT_WITH_DOMAINS = {"CreateErasure", "CreateMember", "UpdateMember", "DeleteMember"}
OPERATORS_METHODS = [method for service in api.services(AUDIENCE_OPERATOR) for method in service.methods]
# A new method that is not a GET must leave an entry in the audit log, or be named here because it changes nothing.
UNLOGGED = {"SendEmail", "SendBatch", "PreviewTemplate", "CheckTemplates", "ListAccounts"}
READS_CONTENT = {"GetEmailContent"}


def is_logged(method):
    return method.name in READS_CONTENT if verb_of(method) == "get" else method.name not in UNLOGGED


def of_scope_support(method):
    return only_reads(method) or method.name in ALSO_OF_SCOPE_SUPPORT


def verb_of(method):
    return api.http_rule(method).WhichOneof("pattern")


def only_reads(method):
    return verb_of(method) == "get" or method.name == "CheckTemplates"


def path_of(method):
    return getattr(api.http_rule(method), verb_of(method)).removeprefix("/v1")


def in_order(methods):
    """What is deleted goes last, and a part before its whole."""
    return sorted(filter(verb_of, methods), key=lambda method: (verb_of(method) == "delete", -len(path_of(method))))


def example_body(method):
    """For a route that has no body here: the example or the first choice of each field that is required."""
    options = {field.name: field.GetOptions().Extensions for field in method.input_type.fields}
    return {
        name: given[options_pb2.example] or given[options_pb2.values].partition(" ")[0]
        for name, given in options.items()
        if given[options_pb2.required] and f"{{{name}}}" not in path_of(method)
    }


ROUTES = in_order(METHODS)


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
            "members": add("/members", email=unique_address(), role="viewer")["id"],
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
        body = self.bodies.get(method.name, example_body(method)) if api.http_rule(method).body else None
        return caller.api.request(verb_of(method), path, json=body, headers={"Idempotency-Key": uuid.uuid4().hex})


@pytest.fixture
def belongings(account):
    with Receiver() as receiver:
        yield Belongings(account, receiver)
    account.stack.admin.delete(f"/accounts/{account.id}")  # which turns off its webhooks, unless a test has done so


@pytest.mark.parametrize(
    ("limits", "may_call"),
    [
        pytest.param({"scope": "read"}, only_reads, id="read"),
        pytest.param({"scope": "support"}, of_scope_support, id="support"),
        pytest.param({"scope": "send"}, lambda method: method.name in OF_SCOPE_SEND, id="send"),
        pytest.param(
            {"domains": ["elsewhere.example"]},
            lambda method: method.name not in FROM_A_DOMAIN | NOT_WITH_DOMAINS,
            id="domain",
        ),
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


@pytest.mark.parametrize("scope", ["read", "send", "support"])
def test_grpc_denies_what_http_does_and_every_method_that_has_no_route(stack, account, scope):
    key, denied = account.with_new_key(scope=scope), set()
    with channel(stack.port("api")) as connection:
        for method in METHODS:
            call = connection.unary_unary(f"/{method.containing_service.full_name}/{method.name}")
            if call.future(b"", metadata=bearer(key.key), timeout=20).code() == grpc.StatusCode.PERMISSION_DENIED:
                denied.add(method.name)
    allowed = OF_SCOPE_SEND if scope == "send" else {method.name for method in METHODS if only_reads(method)}
    allowed = allowed | (ALSO_OF_SCOPE_SUPPORT if scope == "support" else set())
    assert denied == {method.name for method in METHODS} - allowed


def test_only_the_methods_named_here_go_unlogged():
    assert [method.name for method in METHODS + OPERATORS_METHODS if api.is_audited(method) != is_logged(method)] == []


def logged_by(account, key_id):
    entries = ok(account.get("/audit-log", params={"actor": key_id, "limit": 1000}))["data"]
    assert {entry["outcome"] for entry in entries} == {"done"}
    assert all(entry["ip"] and entry["target"] for entry in entries)
    return entries[::-1]


def test_every_route_that_changes_something_leaves_one_entry(account, belongings):
    key = account.with_new_key()
    secrets = [belongings.call(key, method).raise_for_status().json().get("secret") for method in ROUTES]
    entries = logged_by(account.api, key.key_id)
    assert [entry["action"] for entry in entries] == [method.name for method in ROUTES if is_logged(method)]
    hidden = [*filter(None, secrets), belongings.ids["suppressions"], belongings.bodies["CreateErasure"]["address"]]
    assert not [each for each in hidden if each in str(entries)]


@pytest.fixture
def named_key(stack):
    key = ok(stack.admin.post("/keys", json={"name": "Walker"}))
    yield key
    ok(stack.admin.delete(f"/keys/{key['id']}"))


def test_a_named_admin_key_is_let_in_to_every_method_of_the_operator_and_to_no_other(stack, named_key):
    def answers(methods, port):
        with channel(stack.port(port)) as connection:
            calls = (connection.unary_unary(f"/{each.containing_service.full_name}/{each.name}") for each in methods)
            # This is no request, so a method that lets it in does nothing with it.
            return {call.future(b"\xff", metadata=bearer(named_key["secret"]), timeout=20).code() for call in calls}

    assert answers(OPERATORS_METHODS, "admin") == {grpc.StatusCode.INVALID_ARGUMENT}
    assert answers(METHODS, "api") == {grpc.StatusCode.UNAUTHENTICATED}


def test_every_change_that_the_operator_makes_to_an_account_is_in_that_accounts_log(
    stack, account, belongings, named_key
):
    operator = SimpleNamespace(api=stack.client(named_key["secret"], stack.env["SENDY_ADMIN_URL"] + "/v1"))
    belongings.ids["accounts"] = account.id
    belongings.bodies |= {
        **{name: {"filter": {"account_id": account.id}} for name in ("CancelAnyJobs", "RetryAnyJobsNow")},
        "ResendAnyJobs": {"filter": {"account_id": account.id, "subject": "None"}},
        "CreateErasure": {"address": unique_address(), "account_id": account.id},
        "CreateGrant": {"amount": 1, "reference": "walk"},
        "CreateTrustedDomain": {"name": f"trusted.{account.domain}"},
        "UpdateAccount": {"rate_limit": 1000},
        "UpdateAccountCredits": {"low_at": 1},
        "UpdateAccountDomain": {"subdomains": True},
    }
    about_it = re.compile(r"/admin/(accounts/\{|jobs/\{id\}/resend|job-actions|erasures)")
    routes = [method for method in in_order(OPERATORS_METHODS) if about_it.match(path_of(method)) and is_logged(method)]
    for method in routes:
        answer = belongings.call(operator, method)
        assert answer.is_success, (method.name, answer.text)
    entries = logged_by(stack.admin, named_key["id"])
    assert len(routes) > 15
    assert [(each["action"], each["account_ids"]) for each in entries] == [(each.name, [account.id]) for each in routes]
