"""Members, operators and named admin keys, through the API and the command."""

import pytest

from tests.support.account import ok, refused, tomorrow, unique_address
from tests.support.command import Command
from tests.support.waiting import eventually


def test_a_member_is_added_once_however_their_address_is_written(account):
    member = ok(account.api.post("/members", json={"email": " Grace@Example.COM ", "role": "viewer"}))
    assert member["email"] == "grace@example.com"
    assert ok(account.api.post("/members", json={"email": "grace@example.com", "role": "viewer"})) == member
    refused(account.api.post("/members", json={"email": "grace@example.com", "role": "admin"}), 409, "already_exists")
    assert ok(account.api.get("/members"))["data"] == [member]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"email": "a@example.org"}, "role"),
        ({"email": "a@example.org", "role": "owner"}, "role"),
        ({"role": "admin"}, "email"),
    ],
)
def test_a_bad_member_is_refused_by_field(account, body, field):
    assert f"`{field}`" in refused(account.api.post("/members", json=body), 400, "invalid_request")


def test_a_limited_key_cannot_free_itself_through_a_member(account):
    for limit in ({"domains": [account.domain]}, {"expires_at": tomorrow()}):
        answer = account.with_new_key(**limit).api.post("/members", json={"email": unique_address(), "role": "admin"})
        refused(answer, 403, "permission_denied")


def test_a_named_admin_key_works_in_every_service_until_it_is_revoked(stack, account):
    sendy = Command.of(account)
    key = sendy.json("admin-keys", "create", "Billing system")
    named = stack.client(key["secret"], stack.env["SENDY_ADMIN_URL"] + "/v1/admin")
    paths = ("/accounts", "/ledgers", "/blocks", "/set-aside/webhooks")
    for path in paths:
        ok(named.get(path, params={"limit": 1}))
    refused(stack.client(key["secret"]).get("/jobs"), 401, "unauthenticated")
    assert key["secret"] not in sendy("admin-keys", "list").stdout + str(stack.sql("intake", "TABLE admin_keys"))

    sendy("admin-keys", "revoke", key["id"])
    for path in paths:
        eventually(lambda path=path: refused(named.get(path), 401, "unauthenticated"), seconds=5)


def test_the_command_keeps_members_and_operators_and_lists_the_log(account):
    sendy, email = Command.of(account), unique_address()
    member = sendy.json("members", "add", email, "--role=viewer")
    assert sendy.json("members", "update", member["id"], "--role=support", "--account", account.id)["role"] == "support"
    assert email in sendy("members", "list").stdout
    sendy("members", "remove", member["id"])
    assert sendy.json("members", "list") == []

    operator = sendy.json("operators", "add", email)
    assert email in sendy("operators", "list").stdout
    sendy("operators", "remove", operator["id"])

    actions = [entry["action"] for entry in sendy.json("audit-log", "--target", member["id"])]
    assert actions == ["DeleteMember", "UpdateAccountMember", "CreateMember"]
    assert f"email={email}" in sendy("audit-log", "--all-accounts", "--csv", "--target", operator["id"]).stdout
    ok(account.with_new_key(name="Two words").api.post("/suppressions", json={"address": unique_address()}))
    assert len(sendy.json("audit-log", "--actor", "Two words")) == 1
