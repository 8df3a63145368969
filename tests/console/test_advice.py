"""A page says what is true, and the one next step."""

import html
import re
import uuid

import pytest

from tests.support.account import ok, tomorrow, unique_address
from tests.support.console import account_console, listed_jobs, text_of
from tests.support.provider import Step
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver


def link(response, name):
    return html.unescape(re.search(rf'href="([^"]*)">{name}</a>', response.text)[1])


def add_domain(account, name=None):
    domain = ok(account.api.post("/domains", json={"name": name or f"{uuid.uuid4().hex[:12]}.example"}))
    return domain, f"/domains/{domain['id']}"


def test_a_wrong_record_reads_unlike_a_missing_one(console, account, dns_server):
    domain, path = add_domain(account)
    records = {record["purpose"]: record for record in domain["records"]}
    dns_server.records[records["dkim"]["name"]] = [records["dkim"]["value"][:255]]
    dns_server.records[records["dmarc"]["name"]] = ["v=DMARC1; p=none", "v=DMARC1; p=reject"]
    response = console.submit(path, "verify")
    states = re.findall(r'class="badge (found|not_found|wrong)"', response.text)
    assert dict(zip(records, states, strict=True)) == {
        "ownership": "not_found",
        "dkim": "wrong",
        "spf": "not_found",
        "dmarc": "wrong",
    }
    for record in ok(account.api.get(path))["records"]:
        assert record["problem"].replace("`", "").replace(" ", "") in text_of(response).replace(" ", "")


def test_a_domain_that_another_account_holds_is_checked_and_offers_the_claim(stack, console, account, dns_server):
    owner = stack.new_account(trusted=False)
    owner.prove_domain(dns_server)
    domain, path = add_domain(account, owner.domain)
    assert "Claim domain" in console.read(path)
    dns_server.publish(domain)
    response = console.submit(path, "verify")
    assert response.status_code == 200
    assert "another account holds the domain" in text_of(response)
    assert response.text.count('class="badge found"') == 2


def test_a_dns_outage_is_told_as_one(console, account, dns_server):
    domain, path = add_domain(account)
    dns_server.faults[domain["name"]] = "servfail"
    page = text_of(console.submit(path, "verify"))
    assert "name servers gave no answer" in page and "part of Sendy" not in page


def test_the_advice_for_a_blocked_address_fits_the_block(stack, console, operator, account):
    listed, blocked, complainer = unique_address(), unique_address(), "complaint@simulator.test"
    ok(account.api.post("/suppressions", json={"address": listed}))
    ok(stack.admin.post("/blocks", json={"address": blocked, "account_id": account.id}))
    account.wait(account.send_job(to=complainer), delivery_status="complained")
    paths = {}
    for address in (listed, blocked, complainer):
        paths[address] = "/jobs/" + account.wait(account.send_job(to=address), "failed")["id"]

    assert [address for address, path in paths.items() if "remove it" in console.read(path)] == [listed]
    assert "The operator has blocked this address" in console.read(paths[blocked])
    assert "Do not write to them again" in console.read(paths[complainer])
    operators_copy = operator.read(paths[blocked])
    assert "You can, under Blocks" in operators_copy and "contact" not in operators_copy.lower()
    ok(account.api.delete(f"/suppressions/{listed}"))
    assert "is no longer" in console.read(paths[listed])


def test_a_soft_bounce_says_when_the_address_is_blocked_all_the_same(stack, console, account):
    address = unique_address()
    job_id = account.wait(account.send_job(to=address))["id"]
    ok(stack.admin.post(f"/jobs/{job_id}/events", json={"delivery_status": "soft_bounced"}))
    assert "is suppressed" not in console.read(f"/jobs/{job_id}")
    ok(account.api.post("/suppressions", json={"address": address}))
    assert "The address is suppressed" in console.read(f"/jobs/{job_id}")


def test_a_waiting_job_says_what_it_waits_for(console, operator, account):
    path = f"/jobs/{account.send_job(scheduled_at=tomorrow())}"
    assert "scheduled the message for later" in console.read(path)
    account.update(paused=True)
    assert "Ask the operator to resume" in console.read(path)
    assert "Resume the account" in operator.read(path)


def test_cancel_tells_of_the_other_recipients_and_of_being_too_late(console, account):
    waiting = account.send(to=[unique_address() for _ in range(3)], scheduled_at=tomorrow())["jobs"][0]
    assert "Cancel email for all 3 queued recipients" in console.read(f"/jobs/{waiting['id']}")
    assert "Canceled for this recipient" in text_of(console.submit(f"/jobs/{waiting['id']}", "cancel_one"))
    assert len(account.jobs(email_id=waiting["email_id"], status="queued")) == 2
    gone = account.wait(account.send_job())
    for action in ("cancel", "cancel_one"):
        response = console.submit(f"/jobs/{gone['id']}", action)
        assert "Nothing was canceled" in text_of(response) and 'class="notice warning"' in response.text


def test_removing_the_only_row_of_the_last_page_shows_the_page_before(console, account):
    entries = [{"address": f"{number}@example.org"} for number in range(51)]
    ok(account.api.post("/suppression-imports", json={"entries": entries}))
    last = link(console.get("/suppressions"), "Older")
    response = console.submit(last, "remove", listed=console.hidden(last, "listed"))
    assert response.text.count('name="listed"') == 50


def test_a_domain_beyond_ascii_is_shown_and_found_as_it_is_written(console, account):
    console.submit("/suppressions", "add", address="ada@bücher.example")
    for text in ("bücher.example", "BÜCHER", "Ada <ada@bücher.example>,", "xn--bcher-kva"):
        assert "ada@bücher.example ada@xn--bcher-kva.example" in console.read("/suppressions", q=text), text


def test_an_endpoint_whose_posts_fail_says_so_at_once(console, account):
    with Receiver() as receiver:
        receiver.status, receiver.reply_headers = 500, {"retry-after": "3600"}
        webhook = ok(account.api.post("/webhooks", json={"url": receiver.url, "events": ["job.queued"]}))
        path = f"/webhooks/{webhook['id']}"
        account.send()
        eventually(lambda: "Retrying The endpoint answered 500" in console.read(path, status="failed"))
        assert "Failing" in console.read("/webhooks")
        assert "Every post has failed since" in console.read(path)


def test_an_empty_search_blames_the_filter_when_that_is_the_cause(console, operator, account):
    address = unique_address()
    email = account.send(to=address, scheduled_at=tomorrow())
    job_id = email["jobs"][0]["id"]
    for site in (console, operator):
        for text in (job_id, email["id"], f"mailto:{address}?subject=Hi", f'"Lovelace, Ada" <{address}>,'):
            assert listed_jobs(site.get("/jobs", params={"q": text, "state": "queued"})) == [job_id], text
            assert "the filters hide them" in site.read("/jobs", q=text, state="failed"), text
        assert "Search for a whole address" in site.read("/jobs", q="nothing", state="failed")
    ok(account.api.post("/suppressions", json={"address": address}))
    assert "the filters hide them" in console.read("/suppressions", q=address, reason="complaint")


def test_newer_goes_back_one_page(stack):
    account = stack.new_account(credits=101)
    for size in (100, 1):
        account.send(to=[unique_address() for _ in range(size)], scheduled_at=tomorrow())
    console = account_console(account)
    pages = [console.get("/jobs", params={"state": "queued"})]
    for name in ("Older", "Older", "Newer", "Newer"):
        pages.append(console.get(link(pages[-1], name)))
    first, second, third, *again = map(listed_jobs, pages)
    assert (len({*first, *second, *third}), again) == (101, [second, first])
    assert pages[-1].url == pages[0].url


def test_the_operator_sees_whose_job_it_is(operator, account, provider):
    account.update(name=f"Shop {account.domain}")
    address = provider.script(unique_address(), Step(data="554 5.6.0 No"))
    job_id = account.wait(account.send_job(to=address), "failed")["id"]
    assert f"Shop {account.domain}" in operator.read("/jobs", q=address)
    assert f"Shop {account.domain}" in operator.read(f"/jobs/{job_id}")


@pytest.mark.parametrize(
    ("path", "fields", "told"),
    [
        ("/suppressions", {"address": "ada@example"}, "'ada@example' is not an email address, such as"),
        ("/suppressions", {"address": " \u00a0"}, "The address cannot be blank."),
        ("/domains", {"name": " "}, "The domain cannot be blank."),
        ("/domains", {"name": "no domain"}, "The name must be a domain name"),
        ("/webhooks", {"url": "hooks"}, "The URL must look like"),
    ],
)
def test_a_refusal_is_in_the_words_of_the_form(console, path, fields, told):
    response = console.submit(path, "add", **fields)
    assert response.status_code == 400
    assert told in text_of(response)
