"""A form acts once, whatever the browser does, and the user sees the true result.

The forms of keys, accounts and credits are tried with their own pages.
"""

import csv

import pytest
from playwright.sync_api import expect
from standardwebhooks import Webhook

from tests.support.account import ok
from tests.support.browser import post_twice, press, sign_in
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver

pytestmark = pytest.mark.browser


@pytest.fixture
def open_page(page, stack, account):
    return lambda path: sign_in(page, stack.env["SENDY_CONSOLE_URL"] + path, account.key)


def suppress(account, *names):
    for name in names:
        ok(account.api.post("/suppressions", json={"address": f"{name}@example.org"}))


def sign_in_again(page, key):
    page.get_by_label("API key").fill(key)
    press(page, "Sign in")


def test_an_endpoint_added_twice_is_one_and_the_secret_shown_is_its_own(page, open_page, account):
    with Receiver() as receiver:
        open_page("/webhooks")
        page.get_by_label("URL").fill(receiver.url)
        post_twice(page, "Add endpoint")
        assert len(ok(account.api.get("/webhooks"))["data"]) == 1
        secret = page.get_by_role("status").locator("code").inner_text()
        account.send()
        post = eventually(lambda: receiver.posts)[0]
        Webhook(secret).verify(post.body, post.headers)


def test_a_secret_rotated_twice_leaves_the_old_one_working(page, open_page, account):
    with Receiver() as receiver:
        webhook = ok(account.api.post("/webhooks", json={"url": receiver.url}))
        open_page(f"/webhooks/{webhook['id']}")
        post_twice(page, "Rotate secret")
        shown = page.get_by_role("status").locator("code").inner_text()
        assert shown != webhook["secret"]
        account.send()
        post = eventually(lambda: receiver.posts)[0]
        for secret in (shown, webhook["secret"]):
            Webhook(secret).verify(post.body, post.headers)


def test_a_removal_posted_twice_is_told_as_done(page, open_page, account):
    suppress(account, "ada", "bob")
    open_page("/suppressions")
    post_twice(page, "Remove", page.get_by_role("row").filter(has_text="bob@"))
    expect(page.get_by_role("status")).to_contain_text("Removed bob@example.org")
    assert list(account.suppressed()) == ["ada@example.org"]


def test_a_second_click_does_not_remove_the_row_that_slid_under_the_pointer(page, open_page, account):
    suppress(account, "ada", "bob", "cy", "di")
    open_page("/suppressions")
    first = page.get_by_role("button", name="Remove").first
    press(page, "Remove", page.get_by_role("row").filter(has_text="di@"))  # its notice keeps the rows in place
    page.clock.set_fixed_time(1_800_000_000)  # so that the clicks are close, however busy the machine is
    with page.expect_navigation():
        first.click()
    first.click()
    page.reload()
    assert sorted(account.suppressed()) == ["ada@example.org", "bob@example.org"]

    page.clock.set_fixed_time(1_800_000_001)
    with page.expect_navigation():
        first.click()
    assert list(account.suppressed()) == ["ada@example.org"]


def test_back_gives_an_empty_form_and_a_reload_does_not_retry_a_refused_one(page, open_page, account):
    ok(account.api.post("/streams", json={"name": "news", "kind": "bulk"}))
    open_page("/suppressions")
    page.get_by_label("Address to suppress").fill("ada@example.org")
    press(page, "Suppress")
    page.go_back()
    expect(page.get_by_label("Address to suppress")).to_be_empty()

    page.get_by_label("Address to suppress").fill("bob@example.org")
    page.get_by_label("Where to suppress it").select_option("news")
    ok(account.api.delete("/streams/news"))
    press(page, "Suppress")
    expect(page.get_by_role("alert")).to_contain_text("no stream named news")
    ok(account.api.post("/streams", json={"name": "news", "kind": "bulk"}))
    page.reload()
    assert [each["address"] for each in ok(account.api.get("/suppressions?stream=*"))["data"]] == ["ada@example.org"]


def test_a_form_sent_after_the_sign_in_lapsed_says_so_and_keeps_what_was_typed(page, open_page, account):
    open_page("/suppressions")
    page.get_by_label("Address to suppress").fill("ada@example.org")
    page.context.clear_cookies()
    press(page, "Suppress")
    expect(page.get_by_role("alert")).to_contain_text("your change was not made")
    sign_in_again(page, account.key)
    expect(page.get_by_role("status")).to_contain_text("your change was not made")
    assert account.suppressed() == {}
    press(page, "Suppress")
    assert list(account.suppressed()) == ["ada@example.org"]


def test_an_export_after_the_sign_in_lapsed_leads_back_to_its_search(page, open_page, account):
    suppress(account, "ada", "bob")
    open_page("/suppressions")
    page.get_by_role("searchbox").fill("bob")  # and not submitted
    page.context.clear_cookies()
    press(page, "Export CSV")
    sign_in_again(page, account.key)
    expect(page.get_by_role("status")).to_contain_text("the download did not start")
    expect(page.get_by_role("searchbox")).to_have_value("bob")

    page.get_by_role("searchbox").fill("ada")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    rows = csv.DictReader(download.value.path().read_text().splitlines())
    assert [row["address"] for row in rows] == ["ada@example.org"]


def test_an_older_tab_can_sign_out(page, open_page, stack, account):
    open_page("/jobs")
    newer = page.context.new_page()
    sign_in(newer, stack.env["SENDY_CONSOLE_URL"] + "/sign-in", account.key)
    press(page, "Sign out")
    newer.reload()
    expect(newer.get_by_role("button", name="Sign in")).to_be_visible()
