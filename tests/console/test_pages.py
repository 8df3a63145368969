"""What the console's pages show and do."""

import csv
import html
import re
import socket
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.account import ok, unique_address
from tests.support.console import account_console, listed_jobs, secret_in, text_of
from tests.support.waiting import eventually


def test_one_search_box_finds_a_job_by_whatever_is_known_of_it(console, account):
    account.send()
    email = account.send("order:7@shop", to="Ada@Example.org", tags=[{"name": "kind", "value": "receipt"}])
    [job] = email["jobs"]
    clues = [" ADA@example.org ", "Ada <ada@example.org>", "order:7@shop", "kind:receipt", "kind = receipt"]
    for clue in (*clues, job["id"], email["id"], email["message_id"], email["message_id"].strip("<>")):
        assert listed_jobs(console.get("/jobs", params={"q": clue})) == [job["id"]], clue


def test_jobs_are_filtered_by_status_and_day_and_come_in_pages(console, account):
    bounced = account.send_job(to="bounce@simulator.test")
    account.send(to=[f"delivered+{number}@simulator.test" for number in range(55)])
    day = account.wait(bounced, delivery_status="bounced")["created_at"][:10]
    assert listed_jobs(console.get("/jobs", params={"state": "bounced", "from": day, "to": day})) == [bounced]
    assert "No jobs match" in console.read("/jobs", to="2020-01-01")

    first = console.get("/jobs")
    older = console.get(html.unescape(re.search(r'href="([^"]*)">Older', first.text)[1]))
    assert listed_jobs(first) + listed_jobs(older) == [job["id"] for job in account.jobs()]


@pytest.mark.parametrize(
    ("query", "cause"),
    [({"from": "yesterday"}, "YYYY-MM-DD"), ({"state": "lost"}, "must be one of"), ({"q": "a\0b"}, "control")],
)
def test_a_bad_search_names_its_cause(console, query, cause):
    response = console.get("/jobs", params=query)
    assert response.status_code == 400
    assert cause in text_of(response)


def test_a_failed_job_is_explained_in_plain_words(console, account):
    job_id = account.send_job(to="reject@simulator.test")
    account.wait(job_id, "failed")
    page = console.read(f"/jobs/{job_id}")
    assert "The mail provider refused this message for good." in page
    assert account.timeline(job_id)[-1]["detail"] in page


def test_a_queued_email_can_be_canceled(console, account):
    job_id = account.send_job(scheduled_at=(datetime.now(UTC) + timedelta(hours=1)).isoformat())
    assert "Canceled for 1 of 1" in text_of(console.submit(f"/jobs/{job_id}", "cancel"))
    account.wait(job_id, "failed", error="canceled")


def test_addresses_are_suppressed_and_searched(console, account):
    console.submit("/suppressions", "add", address=" Ada@Example.org ")
    console.submit("/suppressions", "add", address="bob@example.org")
    assert account.suppressed() == {"ada@example.org": "manual", "bob@example.org": "manual"}
    page = console.read("/suppressions", q="ADA")
    assert "ada@example.org" in page and "bob@" not in page
    assert "absent from this list can still be blocked" in page


def test_a_refused_form_says_why_and_keeps_what_was_typed(console):
    response = console.submit("/suppressions", "add", address="ada.example.org")
    assert response.status_code == 400
    assert 'role="alert"' in response.text and 'value="ada.example.org"' in response.text


def test_the_export_holds_every_entry_and_no_formula(console, account):
    addresses = [f"{number}@example.org" for number in range(1000)]
    ok(account.api.post("/suppression-imports", json={"entries": [{"address": each} for each in addresses]}))
    ok(account.api.post("/suppressions", json={"address": "=1+1@example.org"}))
    rows = csv.DictReader(console.get("/suppressions/export").text.splitlines())
    assert sorted(row["address"] for row in rows) == sorted([*addresses, "'=1+1@example.org"])


def test_a_domain_is_added_verified_claimed_and_deleted(stack, console, account, dns_server):
    name = f"mail.{account.domain}"
    path = console.submit("/domains", "add", name=name).url.path
    domain = ok(account.api.get(path))
    assert all(record["value"] in console.read(path) for record in domain["records"])
    assert "split it into two quoted strings" in console.read(path)
    assert "0 of the 2 required records found" in text_of(console.submit(path, "verify"))
    dns_server.publish(domain)
    page = text_of(console.submit(path, "verify"))
    assert f"{name} is verified." in page
    assert (page.count("Found"), page.count("Not found")) == (2, 2)
    assert f"There is no SPF record at {name}." in page and "There is no value to copy" in page

    buyer = stack.new_account()
    theirs = account_console(buyer)
    their_path = theirs.submit("/domains", "add", name=name).url.path
    dns_server.publish(ok(buyer.api.get(their_path)))
    assert "Claim domain" in text_of(theirs.submit(their_path, "verify"))
    assert f"{name} is verified." in text_of(theirs.submit(their_path, "claim"))
    assert "moved to another account" in console.read(path)
    assert name not in text_of(console.submit(path, "delete"))


def test_a_webhook_is_added_and_its_deliveries_are_shown_and_replayed(console, account):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{refusing.getsockname()[1]}/hook"
        added = console.submit("/webhooks", "add", url=url, events=["job.queued", "job.bounced"])
        path = added.url.path
        assert secret_in(added).startswith("whsec_")
        assert sorted(ok(account.api.get(path))["events"]) == ["job.bounced", "job.queued"]

        account.send()
        [delivery] = eventually(lambda: [d for d in ok(account.api.get(f"{path}/deliveries"))["data"] if d["error"]])
        assert "nothing took the connection" in console.read(path)
        assert "posted again" in text_of(console.submit(path, "replay", id=delivery["id"]))
        assert secret_in(console.submit(path, "rotate")) != secret_in(added)
        console.submit(path, "switch", enabled="false")
        assert not ok(account.api.get(path))["enabled"]
        assert "No endpoints yet" in text_of(console.submit(path, "delete"))


def test_the_operator_finds_any_accounts_job(operator, account):
    recipient = unique_address()
    job_id = account.send_job(to=recipient)
    assert listed_jobs(operator.get("/jobs", params={"q": recipient})) == [job_id]
    assert account.id in operator.read(f"/jobs/{job_id}")


@pytest.mark.slow
def test_a_page_whose_service_is_down_says_so_and_the_others_work(stack, console, operator, account):
    with stack.down("billing"):
        response = console.get("/credits")
        assert response.status_code == 503
        assert "is not answering just now" in text_of(response)
        assert "No jobs yet" in console.read("/jobs")
        assert "The account is paused." in text_of(operator.submit(f"/accounts/{account.id}", "pause", paused="true"))
    eventually(lambda: "Available 100" in console.read("/credits"))
    eventually(lambda: stack.new_account().send())  # for the next test, all must have found billing again


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_import_takes_a_file_as_a_spreadsheet_saves_it_and_names_the_bad_rows(console, account, encoding):
    saved = "Email;Reason\r\nAda@example.org;complaint\r\nnobody\r\nbob@bücher.example;\r\n".encode(encoding)
    form = {"action": "import", "form_token": console.hidden("/suppressions/import", "form_token")}
    page = text_of(console.post("/suppressions/import", data=form, files={"file": saved}))
    assert "Imported 2 addresses. Could not take 1 row." in page and "Line 3:" in page
    assert account.suppressed() == {"ada@example.org": "complaint", "bob@xn--bcher-kva.example": "manual"}


def test_a_jobs_content_is_withheld_unless_its_stream_is_viewable(console, operator, account):
    path = f"/jobs/{account.send_job(text='Your reset link')}"
    page = console.read(path)
    assert "is not viewable" in page and "Your reset link" not in page
    ok(account.api.patch("/streams/default", json={"viewable": True}))
    assert "Your reset link" not in console.read(path)
    path = f"/jobs/{account.send_job(text='Your reset link')}"
    assert "Your reset link" in console.read(path)
    assert "Your reset link" not in operator.read(path)
