"""The console in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.support.account import unique_address
from tests.support.browser import follow, sign_in
from tests.support.provider import Step
from tests.support.waiting import eventually

pytestmark = pytest.mark.browser


def test_a_sender_finds_a_bounce_lifts_the_suppression_and_sends_again(page, stack, account, provider):
    address = provider.script(unique_address(), Step(rcpt="550 5.1.1 No such user here"))
    account.wait(account.send_job(to=address), "failed", delivery_status="bounced")
    account.wait(account.send_job(to=address), "failed", error="recipient_suppressed")

    sign_in(page, stack.env["SENDY_CONSOLE_URL"] + "/jobs", account.key)
    page.get_by_label("Status").select_option("bounced")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    follow(page, address)
    expect(page.locator(".timeline")).to_contain_text("No such user here")

    follow(page, "Suppressed recipients")
    page.get_by_role("row").filter(has_text=address).get_by_role("button", name="Remove").click()
    expect(page.get_by_text("Nobody is suppressed")).to_be_visible()

    account.wait(account.send_job(to=address))
    provider.wait_for(address)
    follow(page, "Jobs")
    expect(page.locator("tbody tr").first).to_contain_text("Accepted")


def test_the_dashboard_moves_during_a_burst(page, stack):
    account = stack.new_account(credits=500)
    account.update(name=account.domain)
    sign_in(page, stack.env["SENDY_ADMIN_URL"] + "/console", stack.env["SENDY_ADMIN_KEY"])
    loads = []
    page.on("load", loads.append)
    line_before = page.locator("path.accepted").get_attribute("d")
    row = page.get_by_role("row").filter(has_text=account.domain).get_by_role("cell")

    account.send(to=[f"bounce+{number}@simulator.test" for number in range(50)])
    expect(row).to_have_text([account.domain, "50", "100.0%", "0.00%"])
    account.send(to=[f"delivered+{n}@simulator.test" for n in range(49)] + ["complaint@simulator.test"])
    account.send(to="reject@simulator.test")
    expect(row).to_have_text([account.domain, "100", "50.0%", "1.00%"])

    expect(page.get_by_role("cell", name="provider_rejected")).to_be_visible()
    eventually(lambda: int(page.locator(".legend .accepted strong").inner_text().replace(",", "")) >= 100)
    assert page.locator("path.accepted").get_attribute("d") != line_before
    expect(page.locator(".legend .median")).not_to_contain_text("–")
    assert loads == []


def test_markup_from_senders_and_providers_shows_as_text(page, stack, account, provider):
    subject, tag, reply, name = (f'"><img class=planted src=x> <b class=planted>{each}</b>' for each in "1234")
    account.update(name=name)
    address = provider.script(unique_address(), Step(data=f"554 5.7.1 {reply}"))
    account.wait(account.send_job(to=address, subject=subject, tags=[{"name": "kind", "value": tag}]), "failed")

    def shows(*texts):
        for text in texts:
            expect(page.locator("body")).to_contain_text(text)
        assert page.locator(".planted").count() == 0

    sign_in(page, stack.env["SENDY_CONSOLE_URL"] + "/jobs", account.key)
    shows(subject)
    follow(page, address)
    shows(subject, tag, reply)
    follow(page, f"kind:{tag}")
    expect(page.get_by_role("searchbox")).to_have_value(f"kind:{tag}")
    shows(address)

    sign_in(page, f"{stack.env['SENDY_ADMIN_URL']}/console/accounts/{account.id}", stack.env["SENDY_ADMIN_KEY"])
    shows(name)
    page.goto(stack.env["SENDY_CONSOLE_URL"] + "/jobs")  # one browser holds both sign-ins
    shows(subject)


def test_a_new_key_is_copied_and_revoking_it_asks_first(page, stack, account):
    sign_in(page, stack.env["SENDY_CONSOLE_URL"] + "/api-keys", account.key)
    page.get_by_label("Name").fill("Checkout")
    page.get_by_role("button", name="Create key").click()
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    copied = stack.client(page.evaluate("navigator.clipboard.readText()"))
    assert copied.get(f"/jobs/{account.send_job()}").status_code == 200

    row = page.get_by_role("row").filter(has_text="Checkout")
    page.once("dialog", lambda dialog: dialog.dismiss())
    row.get_by_role("button", name="Revoke").click()
    page.reload()
    page.once("dialog", lambda dialog: dialog.accept())
    row.get_by_role("button", name="Revoke").click()
    expect(row).to_have_count(0)


def test_no_page_is_wider_than_a_phone(page, stack, account):
    job_id = account.send_job(to=f"{'long' * 15}@example.org", subject="W" * 200)
    page.set_viewport_size({"width": 360, "height": 740})
    sites = (
        (stack.env["SENDY_CONSOLE_URL"], account.key, f"/jobs/{job_id}"),
        (stack.env["SENDY_ADMIN_URL"] + "/console", stack.env["SENDY_ADMIN_KEY"], f"/accounts/{account.id}"),
    )
    for url, key, detail in sites:
        sign_in(page, url, key)
        for address in (*page.locator("header nav a").evaluate_all("all => all.map(a => a.href)"), url + detail):
            assert page.goto(address).ok
            assert page.evaluate("document.documentElement.scrollWidth") == 360, address
