"""Whatever refuses a form, what was typed in it is still there."""

import json
import re

import pytest
from playwright.sync_api import expect

from sendy_console.sites import account_site, operator_site
from tests.support.account import ok, tomorrow, unique_address
from tests.support.browser import follow, press, sign_in
from tests.support.console import text_of

pytestmark = pytest.mark.browser

LONG = "<p>Grüße, {{ name }}</p>\n" * 400
TEXT_FIELDS = "input:is(:not([type]), [type=text]):visible, textarea:visible"


@pytest.fixture
def editor(page, stack, account):
    ok(account.api.post("/templates", json={"name": "welcome", "subject": "Hi", "html": "<p>Hello {{ name }}</p>"}))
    sign_in(page, stack.env["SENDY_CONSOLE_URL"] + "/templates/welcome", account.key)
    return page


def saved(account):
    return ok(account.api.get("/templates/welcome"))


def leave_by(page, link):
    page.once("dialog", lambda dialog: dialog.accept())
    with page.expect_navigation():
        follow(page, link)


def test_every_form_with_text_keeps_it_when_it_is_refused(editor, stack, account):
    page, own, operator = editor, stack.env["SENDY_CONSOLE_URL"], stack.env["SENDY_ADMIN_URL"] + "/console"
    sign_in(page, operator, stack.env["SENDY_ADMIN_KEY"])
    webhook = ok(account.api.post("/webhooks", json={"url": "http://127.0.0.1:9/", "events": ["credits.low"]}))
    [domain] = ok(account.api.get("/domains"))["data"]
    ids = {"templates": "welcome", "streams": "default", "domains": domain["id"], "webhooks": webhook["id"]}
    ids |= {"accounts": account.id, "jobs": account.send_job(scheduled_at=tomorrow())}
    addresses = [
        url + each.path.format(id=ids.get(each.path.split("/")[1]), domain_id=domain["id"])
        for url, site in ((own, account_site(has_sso=True)), (operator, operator_site(has_sso=True, feed=None)))
        for each in site.pages
        if each.actions
    ]
    page.on("dialog", lambda dialog: dialog.accept())
    tried = 0
    for address in addresses:
        assert page.goto(address).ok, address
        forms = page.locator("main form[method=post]").filter(has=page.locator(TEXT_FIELDS))
        for at in range(forms.count()):
            fields = forms.nth(at).locator(TEXT_FIELDS).and_(page.locator(":not([name=confirmation])"))
            typed = fields.evaluate_all("all => all.map((field, at) => field.value = `typed ${at}`)")
            with page.expect_navigation():
                forms.nth(at).evaluate("form => { form.elements.form_token.value = ''; form.submit() }")
            expect(page.get_by_role("alert")).to_contain_text("nothing was changed")
            assert fields.evaluate_all("all => all.map(field => field.value)") == typed, (address, at)
            tried += 1
    assert tried >= 29


def test_a_long_draft_outlasts_a_lapsed_sign_in(editor, account):
    editor.get_by_label("HTML").fill(LONG)
    editor.context.clear_cookies()
    press(editor, "Save")
    editor.get_by_label("API key").fill(account.key)
    press(editor, "Sign in")
    expect(editor.get_by_label("HTML")).to_have_value(LONG)
    press(editor, "Save")
    assert saved(account)["html"] == LONG
    editor.reload()
    expect(editor.get_by_text("still to be saved")).to_be_hidden()


def test_without_scripts_the_page_itself_holds_it(editor, stack, account):
    editor.route("**/console.js", lambda route: route.fulfill(body="", content_type="text/javascript"))
    editor.reload()
    editor.get_by_label("HTML").fill(LONG)
    editor.context.clear_cookies()
    press(editor, "Save")
    sign_in(editor.context.new_page(), stack.env["SENDY_CONSOLE_URL"], account.key)
    press(editor, "Continue")
    press(editor, "Save")
    assert saved(account)["html"] == LONG


def test_a_draft_outlasts_its_template(editor, account):
    editor.get_by_label("HTML").fill(LONG)
    ok(account.api.delete("/templates/welcome"))
    press(editor, "Save")
    expect(editor.get_by_role("heading", level=1)).to_have_text("Not found")
    expect(editor.get_by_label("HTML")).to_have_value(LONG)


@pytest.mark.slow
def test_a_draft_outlasts_an_outage(editor, stack, account):
    editor.get_by_label("HTML").fill(LONG)
    with stack.down("intake"):
        press(editor, "Save")
        expect(editor.get_by_label("HTML")).to_have_value(LONG)
    press(editor, "Try again")
    assert saved(account)["html"] == LONG


def test_a_draft_is_back_after_a_look_at_the_versions_until_it_is_discarded(editor, account):
    ok(account.api.patch("/templates/welcome", json={"subject": "Theirs"}))
    editor.get_by_label("HTML").fill("<p>Mine</p>")
    press(editor, "Save")
    leave_by(editor, "Versions")
    follow(editor, "Content")
    expect(editor.get_by_label("HTML")).to_have_value("<p>Mine</p>")
    expect(editor.get_by_label("Subject")).to_have_value("Theirs")
    press(editor, "Discard it")
    expect(editor.get_by_label("HTML")).to_have_value("<p>Hello {{ name }}</p>")


def test_a_changed_layout_counts_as_unsaved(editor, account):
    ok(account.api.post("/templates", json={"name": "frame", "html": "<div>{{ content }}</div>"}))
    editor.get_by_label("Layout").fill("frame")
    press(editor, "Preview")
    expect(editor.get_by_text("Not saved", exact=True)).to_be_visible()


def test_preview_variables_stay_with_the_template(editor, account):
    variables = {"name": "Ada " * 500, "count": 3}
    editor.get_by_label("Variables").fill(json.dumps(variables))
    editor.get_by_label("Language to add").fill("de")
    press(editor, "Add language")
    editor.get_by_label("Subject").fill("Hallo")
    press(editor, "Save")
    reopened = editor.context.new_page()
    reopened.goto(editor.url.partition("?")[0])
    assert (
        json.loads(reopened.get_by_label("Variables").input_value()) == saved(account)["preview_variables"] == variables
    )


def test_back_to_erasure_brings_its_search(page, stack, account):
    address = unique_address()
    account.send(to=address, subject="Your receipt")
    sign_in(page, stack.env["SENDY_ADMIN_URL"] + "/console/erasure", stack.env["SENDY_ADMIN_KEY"])
    page.get_by_label("Address").fill(address)
    press(page, "Find its jobs")
    with page.expect_navigation():
        follow(page, "Your receipt")
    page.evaluate("history.back()")
    expect(page.get_by_role("heading", name=f"1 job to {address}")).to_be_visible()
    assert address not in page.url


def test_an_import_keeps_what_was_pasted_and_names_every_bad_row(console):
    pasted = "ada@example.org\n" + "".join(f"bad{number}@\n" for number in range(20))
    response = console.submit("/suppressions/import", "import", addresses=pasted)
    assert re.findall(r"Line (\d+):", text_of(response)) == [str(line) for line in range(2, 22)]
    assert pasted in response.text
