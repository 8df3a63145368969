"""A page says what is so, and keeps back nothing that matters."""

import csv
import html
import re
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from sendy.intake.v1.providers_pb2 import Provider
from sendy_console.words.explanations import provider_state
from tests.support.account import ok, tomorrow, unique_address
from tests.support.browser import follow, press, row_of, sign_in
from tests.support.console import listed_jobs, secret_in, text_of
from tests.support.provider import Step
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver


def add_domain(account, name=None):
    domain = ok(account.api.post("/domains", json={"name": name or f"{uuid.uuid4().hex[:12]}.example"}))
    return domain, f"/domains/{domain['id']}"


def test_the_bounce_rate_is_of_the_mail_that_left(console, account, provider):
    refused = [provider.script(unique_address(), Step(rcpt="550 5.1.1 No such user")) for _ in range(2)]
    account.send(to=[*refused, *(f"{kind}+{n}@simulator.test" for kind, n in [("bounce", 1), ("bounce", 2)])])
    account.send(to=[f"delivered+{number}@simulator.test" for number in range(16)])
    waiting = account.send(to=[unique_address() for _ in range(50)], scheduled_at=tomorrow())
    ok(account.api.post(f"/emails/{waiting['id']}/cancel"))
    eventually(lambda: "Bounce rate 20.0% 4 hard bounces in 20 sent" in console.read("/overview"))


def test_a_days_link_opens_the_jobs_that_its_row_counts(console, account):
    ended = account.wait(account.send_job())["id"]
    account.send(scheduled_at=tomorrow())
    link = html.unescape(re.search(r'href="([^"]*)" title="The jobs that ended', console.get("/overview").text)[1])
    assert listed_jobs(console.get(link)) == [ended]
    assert account.jobs(ended_before="2020-01-01T00:00:00Z") == account.jobs(ended_after=tomorrow()) == []


@pytest.mark.parametrize(
    "source",
    [
        "{% for item in order.items limit: most %}{{ item.name }} {{ item.price | times: item.count }}{% endfor %}",
        "{% assign open = tasks | where: 'open' %}{% for task in open %}{{ task.due | date: '%Y' }}{% endfor %}",
        "{% if total > 3 %}{{ total }}{% endif %} {{ names | join: ', ' }} {{ rows[0].cells.first }} {{ rows.size }}",
        "{{ total | money: currency }} {{ items | sum: 'price' | number }} {{ at | date: '%B', zone }}",
    ],
)
def test_a_correct_template_opens_on_a_preview(console, account, source):
    ok(account.api.post("/templates", json={"name": "t", "subject": "It renders", "text": source}))
    assert "Subject: It renders" in console.read("/templates/t")


@pytest.mark.parametrize(
    ("search", "found"),
    [(".edu", []), ("*.org", ["eduardo@example.org"]), ("mül", ["a@xn--mller-kva.example", "mülheim@example.com"]),
     ("A@MÜLLER.ex", ["a@xn--mller-kva.example"]), ("b@müller", [])],
)  # fmt: skip
def test_a_search_lists_and_exports_what_contains_it(console, account, search, found):
    listed = ("eduardo@example.org", "a@müller.example", "mülheim@example.com", "a@bücher.example")
    ok(account.api.post("/suppression-imports", json={"entries": [{"address": each} for each in listed]}))
    rows = csv.DictReader(console.get("/suppressions/export", params={"q": search}).text.lstrip("\ufeff").splitlines())
    assert sorted(row["address"] for row in rows) == found


@pytest.mark.browser
def test_every_page_that_shows_a_waiting_job_says_what_it_waits_for(page, stack, account):
    own, operator = stack.env["SENDY_CONSOLE_URL"], stack.env["SENDY_ADMIN_URL"] + "/console"
    address = unique_address()
    job_id = account.send_job(to=address, scheduled_at=tomorrow())
    for url, key in ((own, account.key), (operator, stack.env["SENDY_ADMIN_KEY"])):
        sign_in(page, f"{url}/jobs?q={job_id}", key)
        expect(page.locator("td .badge")).to_have_text("Scheduled")
        follow(page, address)
        expect(page.locator(".verdict .badge")).to_have_text("Scheduled")
    page.goto(f"{operator}/erasure")
    page.get_by_label("Address").fill(address)
    press(page, "Find its jobs")
    expect(page.locator("td .badge")).to_have_text("Scheduled")

    account.hold_a_job()
    page.goto(f"{operator}/accounts/{account.id}")
    expect(page.locator(".tile", has_text="Queued jobs")).to_contain_text("Held by the pause")
    ok(stack.admin.post(f"/accounts/{account.id}/purge"))


def test_a_provider_that_has_just_failed_does_not_read_as_untroubled():
    def state(failed_ago):
        return provider_state(Provider(state="up", last_error_at=datetime.now(UTC) - timedelta(seconds=failed_ago)))

    assert (state(5), state(3600), provider_state(Provider(state="up"))) == ("unsteady", "up", "up")


def test_no_claim_is_offered_that_cannot_succeed(stack, console, account, dns_server):
    domain, path = add_domain(account, stack.new_account().domain)
    dns_server.publish(domain)
    page = text_of(console.submit(path, "verify"))
    assert "only they can move it" in page and "Claim domain" not in page and "can claim" not in page

    [own] = [each for each in ok(account.api.get("/domains"))["data"] if each["trusted"]]
    ok(stack.admin.post(f"/domains/{account.domain}/transfer", json={"account_id": stack.new_account().id}))
    page = text_of(console.submit(f"/domains/{own['id']}", "verify"))
    assert "has moved to another account" in page and "can claim" not in page


def test_the_advice_follows_the_operators_block_as_it_is_now(stack, console, account):
    address = unique_address()
    ok(account.api.post("/suppressions", json={"address": address}))
    path = "/jobs/" + account.wait(account.send_job(to=address), "failed")["id"]
    block = ok(stack.admin.post("/blocks", json={"address": address, "account_id": account.id}))
    ok(account.api.delete(f"/suppressions/{address}"))
    assert "The operator blocks this address now" in console.read(path)
    blocked = "/jobs/" + account.wait(account.send_job(to=address), "failed")["id"]
    ok(stack.admin.delete(f"/blocks/{block['id']}"))
    assert "has lifted that" in console.read(blocked)


def test_nothing_is_retrying_at_an_endpoint_that_is_off(console, account):
    with Receiver() as receiver:
        receiver.status, receiver.reply_headers = 500, {"retry-after": "3600"}
        path = (
            "/webhooks/" + ok(account.api.post("/webhooks", json={"url": receiver.url, "events": ["job.queued"]}))["id"]
        )
        account.send()
        eventually(lambda: "Retrying" in console.read(path))
        ok(account.api.patch(path, json={"enabled": False}))
        assert "Held The endpoint answered 500" in console.read(path)


def test_no_answer_from_dns_is_not_told_as_no_records(operator, console, account, dns_server):
    [domain] = ok(account.api.get("/domains"))["data"]
    assert "Not checked yet" in operator.read(f"/accounts/{account.id}/domains")
    dns_server.faults[account.domain] = "servfail"
    assert "DNS gave no answer." in text_of(operator.submit(f"/accounts/{account.id}/domains/{domain['id']}", "verify"))
    assert "0 of 4" not in operator.read(f"/accounts/{account.id}/domains")


@pytest.mark.browser
def test_every_question_before_a_loss_names_what_is_lost(page, stack, account):
    between = account.with_new_key(name="Between")
    mine = between.with_new_key(name="Mine")
    ok(account.api.delete(f"/api-keys/{between.key_id}"))
    sharer = stack.new_account(credits=0, trusted=False)
    sharer.update(name="The shop next door")
    ok(stack.admin.post(f"/domains/{account.domain}/shares", json={"account_id": sharer.id}))
    domain = f"/domains/{ok(account.api.get('/domains'))['data'][0]['id']}"
    own, operator = stack.env["SENDY_CONSOLE_URL"], f"{stack.env['SENDY_ADMIN_URL']}/console/accounts/{account.id}"
    sign_in(page, own, mine.key)
    sign_in(page, operator, stack.env["SENDY_ADMIN_KEY"])
    for address, row, button, told in (
        (f"{own}/api-keys", "by the operator", "Report leak", "signs you out"),
        (f"{own}/api-keys?revoked=true", "Between", "Report leak", "signs you out"),
        (own + domain, "", "Delete", "The shop next door"),
        (operator + domain, "", "Delete", "The shop next door"),
        (operator + domain, "", "Transfer domain", "The shop next door"),
    ):
        page.goto(address)
        form = (row_of(page, row) if row else page).locator("form", has=page.get_by_role("button", name=button))
        assert told in form.get_attribute("data-confirm"), (address, button)


def test_a_revoked_key_is_reported_as_leaked(console, operator, account):
    old = account.with_new_key(name="Old laptop")
    made = old.with_new_key()
    ok(account.api.delete(f"/api-keys/{old.key_id}"))
    assert "Old laptop" in operator.read(f"/accounts/{account.id}/api-keys", revoked="true")
    page = text_of(console.submit("/api-keys?revoked=true", "report_leak", id=old.key_id))
    assert "with 1 key made from it" in page and page.count("Reported as leaked") == 2
    assert account.api.get(f"/api-keys/{made.key_id}").status_code == 404


def test_the_warning_on_rotating_a_secret_is_passed_on(console, account):
    path = (
        "/webhooks/"
        + ok(account.api.post("/webhooks", json={"url": "http://127.0.0.1:9/", "events": ["credits.low"]}))["id"]
    )
    told = ["The oldest stops now" in text_of(console.submit(path, "rotate")) for _ in range(6)]
    assert told == [False] * 5 + [True]


def test_a_new_dkim_key_says_that_it_took_over_and_which_record_may_go(console, account, dns_server):
    [domain] = ok(account.api.get("/domains"))["data"]
    path = f"/domains/{domain['id']}"
    records = {each["purpose"]: each for each in ok(account.api.post(f"{path}/dkim-keys", json={}))["records"]}
    dns_server.records[records["next_dkim"]["name"]] = [records["next_dkim"]["value"]]
    page = text_of(console.submit(path, "verify"))
    assert "This key took over" in page and f"The old record, {records['dkim']['name']} , may go after" in page


def test_a_key_for_a_domain_that_the_account_lacks_comes_with_a_warning(console, account):
    response = console.submit("/api-keys", "create", name="A", scope="send", domains=f"{account.domain} typo.example")
    assert "no verified domain typo.example, so" in text_of(response) and secret_in(response)
    assert "no verified" not in text_of(
        console.submit("/api-keys", "create", name="B", scope="send", domains=account.domain)
    )


def test_an_import_takes_excels_plain_csv_with_an_accent(console, account):
    form = {"action": "import", "form_token": console.hidden("/suppressions/import", "form_token")}
    console.post(
        "/suppressions/import", data=form, files={"file": "Name,Email\r\nZoë,zoe@example.org\r\n".encode("cp1252")}
    )
    assert list(account.suppressed()) == ["zoe@example.org"]


def test_an_address_is_erased_in_a_closed_account(stack, operator, account):
    address, name = unique_address(), account.update(name=uuid.uuid4().hex)["name"]
    account.wait(account.send_job(to=address))
    account.wait_for_credits(99)
    ok(stack.admin.delete(f"/accounts/{account.id}"))
    assert f"1 job to {address} in {name}" in text_of(
        operator.submit("/erasure", "find", address=address, account=name)
    )
    assert "from 1 job" in text_of(operator.submit("/erasure", "erase", address=address, account=account.id))
