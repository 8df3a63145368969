"""What the audit log holds, and what it never does. The walk of every route checks that none is missing."""

from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr

from sendy.intake.v1.audit_log_pb2 import AuditEntry, AuditEntryList
from sendy.intake.v1.internal_pb2 import KeyOwner
from sendy.suppression.v1 import suppressions_pb2
from sendy_common.db.database import Database
from sendy_common.fields import first_id_at
from sendy_common.rpc.audit_entries import Describer
from sendy_common.rpc.auditing import MAX_REFUSED_CLIENTS
from sendy_intake.audit_log.writing import AuditWriting
from tests.support.account import ok, refused, tomorrow, unique_address
from tests.support.waiting import eventually


def log_of(account, **filters):
    return ok(account.api.get("/audit-log", params=filters))["data"]


def test_an_entry_says_who_did_what_to_which_thing_and_from_where(account):
    key = account.with_new_key(name="Deploy")
    ok(key.api.post("/streams", json={"name": "receipts", "kind": "transactional"}))
    ok(key.api.patch("/streams/receipts", json={"viewable": True}, headers={"X-Forwarded-For": "192.0.2.1"}))
    email = key.send(stream="receipts", scheduled_at=tomorrow())
    ok(key.api.get(f"/emails/{email['id']}/content"))
    refused(key.api.delete("/templates/none"), 404, "not_found")
    ok(key.api.post("/job-actions/cancel", json={"filter": {"stream": "receipts"}, "dry_run": True}))

    read, changed, made = log_of(account, actor=key.key_id)
    assert [(each["action"], each["target"], each["detail"]) for each in (made, changed, read)] == [
        ("CreateStream", "receipts", "name=receipts kind=transactional"),
        ("UpdateStream", "receipts", "viewable=true"),
        ("GetEmailContent", email["id"], ""),
    ]
    assert (changed["actor_type"], changed["actor_name"], changed["outcome"]) == ("api_key", "Deploy", "done")
    assert changed["ip"] == made["ip"] not in ("", "192.0.2.1")
    assert log_of(account, actor="deploy", action="updatestream") == [changed]
    assert log_of(account, after=changed["time"], before=read["time"]) == [changed]
    assert log_of(account, after="0001-01-01T00:00:00Z", before="9999-12-31T23:59:59Z") == log_of(account)
    first = ok(account.api.get("/audit-log", params={"limit": 2}))
    assert first["data"] + log_of(account, cursor=first["next_cursor"]) == log_of(account)


@given(st.emails(), st.from_regex(r"(sendy_|sendy_admin_|whsec_)[0-9a-f]{32}", fullmatch=True))
def test_no_field_of_a_request_carries_an_address_or_a_secret_into_an_entry(address, secret):
    for method in suppressions_pb2.DESCRIPTOR.services_by_name["SuppressionService"].methods:
        fields = [each.name for each in method.input_type.fields if each.type == each.TYPE_STRING]
        for text in (address, secret):
            request = getattr(suppressions_pb2, method.input_type.name)(**dict.fromkeys(fields, text))
            entry = Describer(method).before(request, KeyOwner(), {"x-forwarded-for": text})
            assert text.encode() not in entry.SerializeToString()


def test_what_the_operator_does_to_several_accounts_shows_in_each_without_naming_the_others(stack, account):
    other, bystander, address = stack.new_account(), stack.new_account(), unique_address()
    for each in (account, other):
        each.send(to=address, scheduled_at=tomorrow())
    ok(stack.admin.post("/job-actions/cancel", json={"filter": {"recipient": address}}))
    ok(stack.admin.post("/erasures", json={"address": address, "all_accounts": True}))
    ok(stack.admin.post(f"/domains/{account.domain}/transfer", json={"account_id": other.id}))
    for each, stranger in ((account, other), (other, account)):
        entries = log_of(each, limit=3)
        assert [entry["action"] for entry in entries] == ["TransferDomain", "CreateErasure", "CancelAnyJobs"]
        assert stranger.id not in str(entries) and address not in str(entries)
    assert log_of(bystander, limit=1)[0]["action"] == "CreateTrustedDomain"
    assert log_of(bystander, account_id=account.id) == log_of(bystander)


def test_ending_a_share_and_lifting_a_block_show_in_the_log_of_the_account_that_no_request_names(stack, account):
    other = stack.new_account()
    ok(stack.admin.post(f"/domains/{account.domain}/shares", json={"account_id": other.id}))
    ok(stack.admin.delete(f"/domains/{account.domain}/shares/{other.id}"))
    block = ok(stack.admin.post("/blocks", json={"address": unique_address(), "account_id": account.id}))
    ok(stack.admin.delete(f"/blocks/{block['id']}"))
    assert [(entry["action"], entry["target"]) for entry in log_of(account, limit=4)] == [
        ("DeleteBlock", block["id"]),
        ("CreateBlock", block["id"]),
        ("DeleteDomainShare", account.domain),
        ("CreateDomainShare", account.domain),
    ]


def test_a_change_is_refused_while_its_entry_cannot_be_stored(stack, account):
    def refusing(operation):
        return f"""
            CREATE TRIGGER refusing BEFORE {operation} ON audit_entries FOR EACH ROW
            WHEN (new.actor = '{key.key_id}') EXECUTE FUNCTION refuse_entry()"""

    key = account.with_new_key()
    with psycopg.connect(stack.database_url("intake"), autocommit=True, sslmode="disable") as intake:
        intake.execute("CREATE FUNCTION refuse_entry() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''full''; END'")
        try:
            intake.execute(refusing("INSERT"))
            refused(key.api.post("/suppressions", json={"address": "first@example.org"}), 503, "unavailable")
            intake.execute("DROP TRIGGER refusing ON audit_entries")
            intake.execute(refusing("UPDATE"))
            ok(key.api.post("/suppressions", json={"address": "second@example.org"}))
        finally:
            intake.execute("DROP FUNCTION refuse_entry CASCADE")
    assert list(account.suppressed()) == ["second@example.org"]
    [entry] = log_of(account, actor=key.key_id)
    assert (entry["action"], entry["outcome"]) == ("CreateSuppression", "unknown")


def test_wrong_admin_keys_are_counted_in_one_entry(stack):
    def counts():
        entries = ok(stack.admin.get("/audit-log", params={"action": "SignIn", "target": "admin-api"}))["data"]
        return sum(entry["count"] for entry in entries), len(entries)

    tries, entries = counts()
    for number in range(20):
        guesser = stack.client(f"wrong-{number}", stack.env["SENDY_ADMIN_URL"] + "/v1/admin")
        refused(guesser.get("/blocks" if number % 2 else "/accounts"), 401, "unauthenticated")
    eventually(lambda: counts()[0] >= tries + 20)
    assert counts()[1] <= entries + 3  # the hour may turn, and an earlier test's may still arrive


@pytest.mark.anyio
async def test_refusals_from_many_addresses_take_few_rows_and_old_entries_go(postgres):
    async with Database(SecretStr(postgres.new_database("intake"))) as db:
        writing, clients = AuditWriting(db), MAX_REFUSED_CLIENTS + 30
        flood = [AuditEntry(target="console", ip=f"192.0.2.{number}", count=2) for number in range(clients)]
        await writing.count_refusals(AuditEntryList(data=flood))
        totals = "SELECT count(*) AS entries, sum(count) AS tries FROM audit_entries"
        assert await db.fetchrow(totals) == {"entries": MAX_REFUSED_CLIENTS + 1, "tries": 2 * clients}

        old_id = first_id_at(datetime.now(UTC) - timedelta(days=401))
        await db.execute("UPDATE audit_entries SET id = $1 WHERE ip = ''", old_id)
        await writing.prune(400)
        assert await db.fetchrow(totals) == {"entries": MAX_REFUSED_CLIENTS, "tries": 2 * MAX_REFUSED_CLIENTS}


def test_reporting_a_leak_shows_what_the_key_and_its_descendants_changed(account):
    leaked = account.with_new_key()
    member = ok(leaked.with_new_key().api.post("/members", json={"email": unique_address(), "role": "admin"}))
    ok(account.api.post("/suppressions", json={"address": unique_address()}))
    changes = ok(account.api.delete(f"/api-keys/{leaked.key_id}", params={"leaked": "true"}))["changes"]
    assert [each["action"] for each in changes] == ["CreateMember", "CreateApiKey"]
    assert changes[0]["target"] == member["id"]
