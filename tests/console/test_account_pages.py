"""An account's overview, streams, keys and credits, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.support.account import ok, tomorrow, unique_address
from tests.support.browser import follow, post_twice, press, row_of, sign_in
from tests.support.console import account_console, secret_in, text_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.browser


def open_page(page, account, path, key=None):
    sign_in(page, account.stack.env["SENDY_CONSOLE_URL"] + path, key or account.key)


def make_key(api, name, scope="full"):
    return ok(api.post("/api-keys", json={"name": name, "scope": scope}))


def key_names(account):
    return [key["name"] for key in ok(account.api.get("/api-keys"))["data"]]


def test_a_new_account_is_led_to_its_first_email(page, stack, provider):
    account, address = stack.new_account(credits=0, trusted=False), unique_address()
    open_page(page, account, "/")
    expect(page.get_by_role("heading", level=1)).to_have_text("Send your first email")
    expect(page.locator(".done")).to_have_count(0)
    expect(page.get_by_role("button", name="Send test email")).to_have_count(0)

    account.grant(5)
    ok(stack.admin.post(f"/accounts/{account.id}/domains", json={"name": account.domain}))
    page.reload()
    expect(page.locator(".done")).to_have_text(["Verify a domain Done", "Get credits Done"])
    page.get_by_label("To", exact=True).fill(address)
    post_twice(page, "Send test email")
    provider.wait_for(address)
    assert [page.url.rpartition("/")[2]] == [job["id"] for job in account.jobs()]

    eventually(lambda: ok(account.api.get("/stats"))["data"])
    follow(page, "Overview")
    expect(page.get_by_role("heading", level=1)).to_have_text("Overview")


def test_the_overview_counts_each_stream(page, account):
    ok(account.api.post("/streams", json={"name": "news", "kind": "bulk"}))
    account.send(to=["delivered@simulator.test", "reject@simulator.test"])
    account.send(stream="news", to=[f"delivered+{n}@simulator.test" for n in range(3)] + ["bounce@simulator.test"])
    eventually(lambda: sum(row["delivered"] + row["bounced"] + row["failed"] for row in stats(account)) == 6)

    open_page(page, account, "/overview")
    expect(row_of(page, "default").get_by_role("cell")).to_have_text(["default", "1", "1", "1", "0", "0", "0", "0"])
    expect(row_of(page, "news").get_by_role("cell")).to_have_text(["news", "4", "0", "3", "0", "1", "0", "0"])
    expect(page.locator(".legend .accepted")).to_have_text("5 accepted")

    follow(page, "news")
    expect(page.locator(".tile strong")).to_have_text(["4", "0", "25.0%", "0.00%"])
    expect(page.locator("rect.failed")).to_have_count(0)
    expect(page.locator("rect.bounced")).to_contain_text("1 bounced")


def stats(account):
    return ok(account.api.get("/stats"))["data"]


def test_a_stream_is_made_changed_and_deleted(page, account):
    open_page(page, account, "/streams")
    page.get_by_label("Name").fill("news")
    page.get_by_label("Kind").select_option("bulk")
    post_twice(page, "Create stream")
    expect(page.get_by_role("status")).to_contain_text("The stream news is ready")

    assert "reset links" in press(page, "Show content", row_of(page, "news"))
    stream = ok(account.api.get("/streams/news"))
    assert (stream["kind"], stream["viewable"]) == ("bulk", True)
    press(page, "Make transactional")
    assert ok(account.api.get("/streams/news"))["kind"] == "transactional"

    page.get_by_label("Name").fill("news")
    press(page, "Create stream")
    expect(page.get_by_role("alert")).to_contain_text("already")
    post_twice(page, "Delete")
    expect(page.get_by_role("status")).to_contain_text("The stream is deleted")
    assert account.api.get("/streams/news").status_code == 404


def test_a_double_click_makes_one_key_with_its_limits_and_shows_its_secret(page, stack, account):
    open_page(page, account, "/api-keys")
    page.get_by_label("Name").fill("Checkout")
    page.get_by_label("Only from these domains").fill(f"{account.domain}, ")
    page.get_by_label("Last day").fill("2099-03-04")
    post_twice(page, "Create key")
    secret = page.get_by_role("status").locator("code").inner_text()

    assert key_names(account) == ["Checkout", "Test"]
    assert stack.client(secret).get(f"/jobs/{account.send_job()}").status_code == 200
    for fact in (secret[-4:], "Send only", f"From {account.domain}", "Until 4 Mar 2099, 23:59:59", "by Test"):
        expect(row_of(page, "Checkout")).to_contain_text(fact)
    page.reload()
    expect(page.locator("body")).not_to_contain_text(secret)


def test_the_key_in_use_is_marked_and_cannot_be_revoked(page, stack, account):
    own = make_key(account.api, "Mine")
    open_page(page, account, "/api-keys", own["secret"])
    in_use = row_of(page, "Signed in with this")
    expect(in_use).to_contain_text("Mine")
    expect(in_use.get_by_role("button", name="Revoke")).to_have_count(0)

    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    for button in page.get_by_role("button", name="Report leak").all():
        button.press("Enter")
    assert ["signs you out" in question for question in asked] == [True, True]  # its maker's leak takes it too

    [first] = [key for key in ok(account.api.get("/api-keys"))["data"] if key["name"] == "Test"]
    assert "signed in with that key" in text_of(account_console(account).submit("/api-keys", "revoke", id=first["id"]))
    assert key_names(account) == ["Mine", "Test"]


def test_a_reported_leak_revokes_the_keys_it_made_and_cancels_their_mail(page, stack, account):
    leaked = stack.client(make_key(account.api, "Leaked")["secret"])
    made = stack.client(make_key(leaked, "Offspring", "send")["secret"])
    email = ok(made.post("/emails", json=account.email(scheduled_at=tomorrow()), headers={"Idempotency-Key": "a"}), 202)

    open_page(page, account, "/api-keys")
    assert "signs you out" not in press(page, "Report leak", row_of(page, "Full access").first)
    expect(page.get_by_role("status")).to_contain_text("with 1 key made from it. That canceled 1 queued job.")
    assert key_names(account) == ["Test"]
    account.wait(email["jobs"][0]["id"], "failed", error="canceled")


def test_a_blank_name_makes_no_key(account):
    console = account_console(account)
    assert "The name cannot be blank" in text_of(console.submit("/api-keys", "create", name=" \t", scope="send"))
    assert secret_in(console.submit("/api-keys", "create", name=" Padded ", scope="send"))
    assert key_names(account) == ["Padded", "Test"]


def test_credits_show_the_usage_and_take_a_low_level(page, account):
    account.send(to=[unique_address() for _ in range(3)])
    account.wait_for_credits(97)
    open_page(page, account, "/credits")
    expect(page.locator(".tile strong")).to_have_text(["97", "0", "3", "3"])
    expect(page.locator("rect")).to_contain_text("3 used")

    page.get_by_label("Warn under").fill("1,000")
    press(page, "Save level")
    assert account.credits()["low_at"] == 1000
    expect(page.locator(".tile.bad")).to_contain_text("Under the low-credit level")
    page.get_by_label("Warn under").fill("")
    press(page, "Save level")
    assert "low_at" not in account.credits()


def test_a_read_key_sees_no_control_that_changes_anything(page, account):
    ok(account.api.post("/streams", json={"name": "news"}))
    for subject in ("One", "Two"):
        account.api.post("/templates", json={"name": "note", "subject": subject, "html": "<p>Hello</p>"})
        ok(account.api.patch("/templates/note", json={"subject": subject}))
    open_page(page, account, "/overview", make_key(account.api, "Support", "read")["secret"])

    template = ("", "/note", "/note/versions?version=1", "/note/settings")
    for path in ("/overview", "/streams", "/api-keys", "/credits", *(f"/templates{each}" for each in template)):
        assert page.goto(account.stack.env["SENDY_CONSOLE_URL"] + path).ok, path
        assert page.locator("main :is(input, textarea, button:not([data-copy]))").count() == 0, path
