"""The operator's pages on accounts, providers, blocks, erasure and usage, in a real browser."""

import csv
import re
import uuid

import pytest
from playwright.sync_api import expect

from tests.support.account import ok, tomorrow, unique_address
from tests.support.browser import follow, post_twice, press, row_of, sign_in
from tests.support.console import operator_console, text_of
from tests.support.provider import Step
from tests.support.waiting import eventually

pytestmark = pytest.mark.browser


@pytest.fixture
def open_page(page, stack):
    return lambda path: sign_in(page, f"{stack.env['SENDY_ADMIN_URL']}/console{path}", stack.env["SENDY_ADMIN_KEY"])


@pytest.fixture
def name(account):
    """The account's own, among all the tests' accounts."""
    return account.update(name=unique_name())["name"]


def unique_name():
    return f"Shop {uuid.uuid4().hex[:8]}"


def said(page):
    return expect(page.get_by_role("status"))


def take_back(page, amount):
    page.get_by_label("Amount").fill(amount)
    press(page, "Take back")


def test_a_new_customer_gets_a_first_email_accepted_by_keyboard_on_this_site_alone(page, stack, provider, open_page):
    name, domain, address = unique_name(), f"{uuid.uuid4().hex[:12]}.example", unique_address()
    asked = []
    page.on("request", lambda request: asked.append(request.url))

    def tab_to(target):
        for _ in range(40):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab does not reach {target}")

    def enter(target, text=""):
        tab_to(target)
        page.keyboard.type(text)
        with page.expect_navigation():
            page.keyboard.press("Enter")

    open_page("/dashboard")
    enter(page.get_by_role("link", name="Accounts", exact=True))
    enter(page.get_by_label("Name of the new account"), name)
    enter(page.get_by_label("Domain", exact=True), domain)
    enter(page.get_by_label("Credits", exact=True), "1,000")
    enter(page.get_by_role("button", name="Create key"))
    customer = stack.client(page.get_by_role("status").locator("code").inner_text())
    expect(page.locator(".done")).to_have_count(3)
    enter(page.get_by_label("To", exact=True), address)

    provider.wait_for(address)
    eventually(lambda: page.reload() and "Accepted" in page.locator(".verdict").inner_text())
    assert all(url.startswith(stack.env["SENDY_ADMIN_URL"] + "/console/") for url in asked)
    assert [key["name"] for key in ok(customer.get("/api-keys"))["data"]] == ["First key"]
    eventually(lambda: ok(customer.get("/credits")) == {"available": 999, "reserved": 0})


def test_a_double_click_makes_one_account_and_one_key(page, stack, open_page):
    name = unique_name()
    open_page("/accounts")
    page.get_by_label("Name of the new account").fill("  ")
    press(page, "Create account")
    expect(page.get_by_role("alert")).to_contain_text("The name cannot be blank")

    page.get_by_label("Name of the new account").fill(name)
    post_twice(page, "Create account")
    [made] = ok(stack.admin.get("/accounts", params={"search": name.split()[1]}))["data"]
    assert page.url.endswith(made["id"])

    follow(page, "API keys")
    page.get_by_label("Name").fill("Support")
    page.get_by_label("Scope").select_option("read")
    post_twice(page, "Create key")
    [key] = ok(stack.client(page.get_by_role("status").locator("code").inner_text()).get("/api-keys"))["data"]
    assert key["scope"] == "read"
    post_twice(page, "Revoke")
    expect(page.get_by_text("No keys")).to_be_visible()


def test_accounts_are_found_by_name_domain_and_status(page, account, name, open_page):
    open_page("/accounts")
    for text in (name[3:].upper(), account.id, f"Shop <hi@{account.domain}>,"):
        page.get_by_role("searchbox").fill(text)
        press(page, "Search")
        expect(page.locator("td.lead")).to_have_text([name])
    page.get_by_label("Status").select_option("paused")
    press(page, "Search")
    expect(page.locator(".empty")).to_contain_text("The status filter")


def test_back_after_a_take_back_does_not_take_twice(page, account, open_page):
    account.grant(5000)
    open_page(f"/accounts/{account.id}/credits")
    page.get_by_label("Amount").fill("-2,000")
    press(page, "Grant")
    said(page).to_have_text("Took back 2,000 credits.")

    page.go_back()
    expect(page.get_by_label("Amount")).to_have_value("")
    page.get_by_role("button", name="Grant").press("Enter")
    page.get_by_label("Amount").fill("100")
    post_twice(page, "Take back")
    said(page).to_have_text("Took back 100 credits.")
    assert account.credits()["available"] == 3000


@pytest.mark.parametrize("with_scripts", [True, False])
def test_a_refused_take_back_is_not_carried_out_by_a_reload(page, account, open_page, with_scripts):
    if not with_scripts:
        page.route("**/console.js", lambda route: route.fulfill(body="", content_type="text/javascript"))
    open_page(f"/accounts/{account.id}/credits")
    take_back(page, "2000")
    expect(page.get_by_role("alert")).to_be_visible()
    account.grant(5000)
    page.reload()
    assert account.credits()["available"] == 5100

    take_back(page, "2000")
    assert account.credits()["available"] == 3100


def test_a_used_reference_says_that_nothing_changed(page, account, open_page):
    open_page(f"/accounts/{account.id}/credits")
    for told in ("Granted 5,000 credits.", "Nothing changed"):
        page.get_by_label("Amount").fill("5 000")
        page.get_by_label("Reference").fill("invoice-7")
        post_twice(page, "Grant")
        said(page).to_contain_text(told)
    assert account.credits()["available"] == 5100


def test_an_amount_that_is_no_whole_number_grants_nothing(stack, account):
    operator = operator_console(stack)
    for amount in ("ten", "1,5", "1.5", "3000000000"):
        answer = operator.submit(f"/accounts/{account.id}/credits", "grant", amount=amount)
        assert "must be a whole number" in text_of(answer)
    assert account.credits()["available"] == 100


def test_an_account_that_bounces_is_paused_purged_and_resumed(page, stack, account, provider, open_page):
    account.send(to=[unique_address(), provider.script(unique_address(), Step(rcpt="550 5.1.1 No such user"))])
    waiting = account.send_job(scheduled_at=tomorrow())
    open_page(f"/accounts/{account.id}")
    eventually(lambda: page.reload() and "50.0%\n1 of 2 jobs" in page.locator(".tiles").first.inner_text())
    expect(page.locator(".tile", has_text="Queued jobs").locator("strong")).to_have_text("1")

    page.get_by_label("Reason to pause").fill("Bought a list")
    press(page, "Pause")
    expect(page.locator(".notice.warning")).to_contain_text("Bought a list")
    eventually(lambda: account.post(account.email(scheduled_at=tomorrow())).status_code == 403)
    press(page, "Purge the queue")
    account.wait(waiting, "failed", error="canceled")
    press(page, "Resume")
    eventually(lambda: account.post(account.email()).status_code == 202)


def test_an_account_is_renamed_limited_routed_and_closed(page, stack, account, open_page):
    name = unique_name()
    [provider] = ok(stack.admin.get("/providers"))["data"]
    open_page(f"/accounts/{account.id}/settings")
    page.get_by_label("Account name").fill(name)
    press(page, "Rename")
    page.get_by_label("Jobs a second").fill("1 000")
    press(page, "Save limit")
    page.get_by_label("Bulk mail, choice 1").select_option(provider["name"])
    press(page, "Save routes")
    changed = ok(stack.admin.get(f"/accounts/{account.id}"))
    assert (
        changed | {"name": name, "rate_limit": 1000, "providers": [], "bulk_providers": [provider["name"]]} == changed
    )

    page.get_by_label("Type its name").fill("Another")
    press(page, "Close account")
    expect(page.get_by_role("alert")).to_contain_text("still open")
    page.get_by_label("Type its name").fill(name)
    post_twice(page, "Close account")
    said(page).to_have_text("The account is closed.")
    assert stack.admin.get(f"/accounts/{account.id}").status_code == 404


def test_a_domain_is_shared_and_transferred(page, stack, account, name, open_page):
    owner = stack.new_account()
    open_page(f"/accounts/{account.id}/domains")
    page.get_by_label("Another account's domain").fill(owner.domain.upper())
    post_twice(page, "Share with this account")
    account.wait(account.send_job(**{"from": owner.sender}))
    post_twice(page, "End share")
    assert ok(stack.admin.get(f"/domains/{owner.domain}/shares"))["data"] == []

    page.goto(page.url.replace(account.id, owner.id))
    follow(page, owner.domain)
    press(page, "Rotate DKIM key")
    expect(page.get_by_role("heading", name="Next DKIM key")).to_be_visible()
    page.get_by_label("To the account").fill(name)
    post_twice(page, "Transfer domain")
    expect(page.get_by_role("heading", level=1)).to_contain_text(name)
    expect(row_of(page, owner.domain)).to_contain_text("Verified")


def test_providers_show_their_state(page, stack, open_page):
    [provider] = eventually(lambda: [p for p in ok(stack.admin.get("/providers"))["data"] if p["state"] == "up"])
    open_page("/providers")
    expect(page.get_by_role("heading", level=2)).to_have_text(
        re.compile(f"{re.escape(provider['name'])} (Up|Unsteady)")
    )
    expect(page.locator("dd").last).to_contain_text(provider["last_error"] or "None")


def test_an_address_is_blocked_for_one_account_and_the_block_lifted(page, stack, account, name, open_page):
    address, other = unique_address(), stack.new_account()
    open_page("/blocks")
    page.get_by_label("Address to block").fill(f"Ada <{address}>")
    page.get_by_label("Only for this account").fill(name)
    post_twice(page, "Block")
    said(page).to_have_text(f"{address} is blocked for {name}.")
    account.wait(account.send_job(to=address), "failed", error="recipient_suppressed")
    other.wait(other.send_job(to=address))

    page.get_by_role("searchbox").fill(f"mailto:{address}")
    press(page, "Search")
    post_twice(page, "Lift")
    said(page).to_contain_text("The block is lifted")
    account.wait(account.send_job(to=address))


def test_an_address_is_erased_in_one_account_after_a_look_at_its_jobs(page, stack, account, name, open_page):
    address, other = unique_address(), stack.new_account()
    for each in (account, other):
        each.wait(each.send_job(to=address))
    open_page("/erasure")
    page.get_by_label("Address").fill(address)
    page.get_by_label("Only in this account").fill(name)
    press(page, "Find its jobs")
    expect(page.get_by_role("heading", level=2)).to_have_text(f"1 job to {address} in {name}")
    assert len(account.jobs(recipient=address)) == 1

    press(page, "Erase this address")
    said(page).to_contain_text("Erased the address from 1 job.")
    assert (len(account.jobs(recipient=address)), len(other.jobs(recipient=address))) == (0, 1)


def test_a_months_usage_is_downloaded_with_names_as_text(page, account, open_page):
    account.update(name='=SUM(A1), "Shop"')
    account.send(to=[unique_address() for _ in range(3)])
    account.wait_for_credits(97)
    open_page("/usage")
    for link, when in (("Download CSV", r"\d{4}-\d\d"), ("CSV by day", r"\d{4}-\d\d-\d\d")):
        with page.expect_download() as download:
            follow(page, link)
        [row] = [row for row in csv.reader(download.value.path().read_text().splitlines()) if account.id in row]
        assert re.fullmatch(when, row[0])
        assert row[1:] == [account.id, '\'=SUM(A1), "Shop"', "3"]

    page.get_by_label("Month").fill("2001-02")
    press(page, "Show")
    expect(page.get_by_text("No usage in February 2001")).to_be_visible()
