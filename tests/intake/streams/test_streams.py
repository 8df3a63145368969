"""Streams, the order of their mail, their suppression entries, and reading an email back."""

import base64

import pytest

from tests.support.account import job_ids_in, ok, refused, tomorrow, unique_address
from tests.support.command import Command
from tests.support.guides import send_as_in
from tests.support.waiting import eventually


@pytest.fixture
def digest(account):
    return ok(account.api.post("/streams", json={"name": "digest", "kind": "bulk"}))


def entries(account, **params):
    listed = ok(account.api.get("/suppressions", params=params))["data"]
    return [(entry["address"], entry["reason"], entry["stream"]) for entry in listed]


def test_the_guides_commands_send_bulk_mail_with_a_link(account, provider):
    assert "/unsubscribe/" in provider.wait_for(send_as_in("streams.md", account)).message["List-Unsubscribe"]


def test_a_stream_is_made_changed_and_deleted(stack, account):
    sendy = Command.of(account)
    made = sendy.json("streams", "create", " Digest", "--kind=bulk")
    assert (made["name"], made["kind"], made["viewable"]) == ("digest", "bulk", False)
    refused(account.api.post("/streams", json={"name": "DIGEST"}), 409, "already_exists")
    refused(account.api.post("/streams", json={"name": "Default", "kind": "bulk"}), 409, "already_exists")
    assert sendy.json("streams", "update", "digest", "--viewable") == made | {"viewable": True}
    assert (
        sendy.json("streams", "update", "digest", "--not-viewable") == sendy.json("streams", "show", "Digest") == made
    )
    listed = [(each["name"], each["kind"]) for each in sendy.json("streams", "list")]
    assert listed == [("digest", "bulk"), ("default", "transactional")]
    refused(stack.new_account().api.get("/streams/digest"), 404, "not_found")

    email = account.send(stream="digest", scheduled_at=tomorrow())
    assert "queued jobs" in sendy("streams", "delete", "digest", exits=2).stderr
    ok(account.api.post(f"/emails/{email['id']}/cancel"))
    sendy("streams", "delete", "digest")
    sendy("streams", "show", "digest", exits=5)


@pytest.mark.parametrize(
    ("method", "path", "body", "cause"),
    [
        ("DELETE", "/streams/default", None, "cannot be deleted"),
        ("PATCH", "/streams/default", {"kind": "bulk"}, "always transactional"),
        ("PATCH", "/streams/default", {}, "empty"),
        ("POST", "/streams", {"name": "a b"}, "`name`"),
        ("POST", "/streams", {"name": "news", "kind": "marketing"}, "`kind`"),
        ("POST", "/suppressions", {"address": "a@example.org", "stream": "digets"}, "`digets`"),
        ("POST", "/suppressions", {"address": "a@example.org", "stream": "*"}, "`stream`"),
        ("POST", "/suppressions", {"address": "a@example.org", "reason": "unsubscribe"}, "needs a `stream`"),
        ("POST", "/suppressions", {"address": "a@example.org", "reason": "complaint", "stream": "default"}, "whole"),
        ("POST", "/suppression-imports", {"entries": [{"address": "a@example.org"}], "stream": "digets"}, "`digets`"),
        ("DELETE", "/suppressions/a@example.org?stream=*", None, "`stream`"),
    ],
)
def test_a_bad_request_names_its_cause(account, method, path, body, cause):
    assert cause in refused(account.api.request(method, path, json=body), 400, "invalid_request")


def test_a_send_names_its_stream_and_an_unknown_one_costs_nothing(account, digest, provider):
    assert "`digets`" in refused(account.post(account.email(stream="digets")), 400, "invalid_request")
    assert account.submit(account.message("Sendy-Stream: digets"), [unique_address()])[0] == 554
    assert account.credits() == {"available": 100, "reserved": 0}

    to, plain, email = unique_address(), account.send_job(), account.send(stream="Digest")
    [by_smtp] = job_ids_in(account.submit(account.message("Sendy-Stream: digest"), [to]))

    assert email["stream"] == "digest"
    assert [job["id"] for job in account.jobs(stream="digest")] == [by_smtp, email["jobs"][0]["id"]]
    assert [job["id"] for job in account.jobs(stream="default")] == [plain]
    relayed = provider.wait_for(to).message
    assert relayed["List-Unsubscribe"] and "Sendy-Stream" not in relayed


def test_the_rate_limit_is_counted_apart_for_each_kind(stack, account, digest):
    ok(stack.admin.patch(f"/accounts/{account.id}", json={"rate_limit": 1}))
    many = [f"delivered+{number}@simulator.test" for number in range(40)]

    account.send(to=many, stream="digest")
    refused(account.post(account.email(stream="digest")), 429, "rate_limited")
    account.send(to=many)
    refused(account.post(account.email()), 429, "rate_limited")


@pytest.mark.slow
def test_transactional_mail_passes_the_bulk_mail_that_was_queued_before_it(stack, provider):
    account, other = stack.new_account(credits=500), stack.new_account()
    ok(account.api.post("/streams", json={"name": "digest", "kind": "bulk"}))
    readers, customers = [unique_address() for _ in range(300)], [unique_address(), unique_address()]

    with stack.frozen("dispatcher"):
        for start in range(0, len(readers), 100):
            account.send(to=readers[start : start + 100], stream="digest")
        account.send(to=customers[0])
        other.send(to=customers[1])
    everyone = {*readers, *customers}
    eventually(lambda: everyone <= provider.stored.keys(), seconds=90)

    arrived = [address for address in list(provider.stored) if address in everyone]
    assert max(map(arrived.index, customers)) < len(readers) // 2


def test_an_entry_on_a_stream_is_apart_from_the_one_for_the_whole_account(account, digest):
    ada, bob = unique_address("ada"), unique_address("bob")
    ok(account.api.post("/suppressions", json={"address": ada.upper(), "stream": "Digest"}))
    ok(account.api.post("/suppressions", json={"address": bob, "reason": "complaint"}))
    ok(account.api.post("/suppressions?stream=digest", json={"address": bob, "reason": "unsubscribe"}))

    everything = [(bob, "unsubscribe", "digest"), (bob, "complaint", ""), (ada, "manual", "digest")]
    assert entries(account, stream="*") == everything
    assert entries(account) == everything[1:2] and entries(account, stream="digest") == everything[::2]
    assert entries(account, stream="*", reason="manual") == entries(account, stream="*", search="ada") == everything[2:]
    cursor = ok(account.api.get("/suppressions", params={"stream": "*", "limit": 1}))["next_cursor"]
    assert entries(account, stream="*", cursor=cursor) == everything[1:]

    blocked = account.wait(account.send_job(to=ada, stream="digest"), "failed", error="recipient_suppressed")
    assert "`digest`" in blocked["error"]["message"]
    account.wait(account.send_job(to=ada))

    refused(account.api.get(f"/suppressions/{ada}"), 404, "not_found")
    refused(account.api.delete(f"/suppressions/{ada}"), 404, "not_found")
    ok(account.api.delete(f"/suppressions/{bob}", params={"stream": "digest"}))
    assert entries(account, stream="*") == everything[1:]


def test_a_list_is_imported_to_a_stream_and_its_export_imports_back_unchanged(stack, account, digest):
    sendy, other = Command.of(account), stack.new_account()
    listed = "email,reason\nada@example.org,unsubscribed\nbob@example.org,hard bounce\ncy@example.org,\n"
    assert "digets" in sendy("suppressions", "import", "-", "--stream=digets", stdin=listed, exits=2).stderr
    sendy("suppressions", "add", "cy@example.org", "--stream=digest")

    rehearsed = sendy.json("suppressions", "import", "-", "--stream=digest", "--dry-run", stdin=listed)
    done = sendy.json("suppressions", "import", "-", "--stream=digest", stdin=listed)

    assert (rehearsed["added"], rehearsed["already_listed"]) == (done["added"], done["already_listed"]) == (2, 1)
    expected = [
        ("ada@example.org", "unsubscribe", "digest"),
        ("bob@example.org", "hard_bounce", ""),
        ("cy@example.org", "manual", "digest"),
    ]
    assert sorted(entries(account, stream="*")) == expected
    exported = sendy("suppressions", "export", "--stream=*").stdout
    assert len(Command.of(other).json("suppressions", "import", "-", stdin=exported, exits=1)["rejected"]) == 2
    ok(other.api.post("/streams", json={"name": "digest"}))
    Command.of(other)("suppressions", "import", "-", stdin=exported)
    assert sorted(entries(other, stream="*")) == expected

    assert sendy.json("suppressions", "show", "ada@example.org", "--stream=digest")["reason"] == "unsubscribe"
    sendy("suppressions", "remove", "ada@example.org", "--stream=digest")
    assert "ada@" not in (left := sendy("suppressions", "list", "--stream=digest").stdout) and "cy@" in left


def test_an_email_is_read_back_only_by_its_account_and_only_on_a_viewable_stream(stack, account, digest):
    file = {"filename": "Prüfung 請求書.pdf", "content": base64.b64encode(bytes(1_200_000)).decode()}
    bodies = {"text": "Grüße\n\x1b[2Jzwei", "html": "<p>Grüße</p>"}
    ok(account.api.patch("/streams/digest", json={"viewable": True}))
    email = account.send(stream="digest", subject="Köln", bcc=unique_address("bcc"), attachments=[file], **bodies)
    path, sendy = f"/emails/{email['id']}/content", Command.of(account)
    sender = stack.client(ok(account.api.post("/api-keys", json={"name": "App", "scope": "send"}))["secret"])
    ok(account.api.patch("/streams/digest", json={"viewable": False}))
    assert "`viewable`" in refused(account.api.get(path), 403, "permission_denied")

    ok(account.api.patch("/streams/digest", json={"viewable": True}))

    content = ok(account.api.get(path))
    assert content | bodies == content and content["headers"]["Subject"] == "Köln" and "bcc-" not in str(content)
    assert content["attachments"] == [
        {"filename": file["filename"], "content_type": "application/pdf", "size": 1200000}
    ]
    assert sendy("content", email["id"], "--only=html").stdout == "<p>Grüße</p>\n"
    shown = sendy("content", email["id"]).stdout
    assert "Subject: Köln\n" in shown and "Grüße\n\\x1b[2Jzwei\n" in shown and file["filename"] in shown
    refused(account.api.get(f"/emails/{account.send()['id']}/content"), 403, "permission_denied")
    refused(sender.get(path), 403, "permission_denied")
    refused(stack.new_account().api.get(path), 404, "not_found")


@pytest.mark.parametrize("made_again", [False, True])
def test_what_was_sent_on_a_hidden_stream_stays_hidden_even_if_it_is_resent(account, digest, made_again):
    job = account.wait(account.send_job(stream="digest"))
    if made_again:
        ok(account.api.delete("/streams/digest"))
        ok(account.api.post("/streams", json={"name": "digest", "viewable": True}))
    else:
        ok(account.api.patch("/streams/digest", json={"viewable": True}))
    resent = ok(account.post({}, path=f"/jobs/{job['id']}/resend"), 202)

    for email_id in (job["email_id"], resent["id"]):
        assert "stays hidden" in refused(account.api.get(f"/emails/{email_id}/content"), 403, "permission_denied")
    assert ok(account.api.get(f"/emails/{account.send(stream='digest')['id']}/content"))["text"] == "Hello there"


def test_content_is_gone_with_the_body_or_once_a_recipient_is_erased(stack, account):
    ok(account.api.patch("/streams/default", json={"viewable": True}))
    erased = unique_address()
    pruned, shared = account.send(), account.send(to=[erased, unique_address()], scheduled_at=tomorrow())
    account.wait(pruned["jobs"][0]["id"])
    assert ok(account.api.get(f"/emails/{pruned['id']}/content"))["text"] == "Hello there"

    stack.sql("intake", "DELETE FROM bodies WHERE email_id = $1", pruned["id"])
    ok(account.api.post("/erasures", json={"address": erased}))

    for email in (pruned, shared):
        assert "no longer kept" in refused(account.api.get(f"/emails/{email['id']}/content"), 404, "not_found")
