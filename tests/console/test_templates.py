"""The template editor, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.support.account import ok, unique_address
from tests.support.browser import follow, post_twice, press, sign_in

pytestmark = pytest.mark.browser


@pytest.fixture
def editor(page, stack, account):
    template = {"name": "welcome", "subject": "Hi {{ user.name }}", "html": "\n<p>Hello {{ user.name }}</p>"}
    ok(account.api.post("/templates", json=template))
    sign_in(page, stack.env["SENDY_CONSOLE_URL"] + "/templates/welcome", account.key)
    return page


def saved(account):
    return ok(account.api.get("/templates/welcome"))


def previewed(page):
    return page.frame_locator("iframe").locator("body")


def test_a_template_is_made_previewed_tested_and_saved(page, stack, account, provider):
    sign_in(page, stack.env["SENDY_CONSOLE_URL"] + "/templates", account.key)
    page.get_by_label("Name of the new template").fill("welcome")
    post_twice(page, "Create template")
    expect(previewed(page)).to_contain_text("Hello, [name]")

    page.get_by_label("HTML").fill("<p>Welcome, {{ name }}</p>")
    page.get_by_label("Variables").fill('{"name": "<b>Zoë</b>"}')
    press(page, "Preview")
    expect(previewed(page)).to_have_text("Welcome, <b>Zoë</b>")

    address = unique_address()
    page.get_by_label("To", exact=True).fill(address)
    post_twice(page, "Send test email")
    provider.wait_for(address)
    assert [job["subject"] for job in account.jobs()] == ["Hello, <b>Zoë</b>"]
    expect(page.get_by_text("Not saved")).to_be_visible()
    assert saved(account)["version"] == 1

    post_twice(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("Saved as version 2")
    expect(previewed(page)).to_have_text("Welcome, <b>Zoë</b>")
    assert (saved(account)["version"], saved(account)["html"]) == (2, "<p>Welcome, {{ name }}</p>")


def test_saving_what_was_opened_makes_no_version(editor, account):
    expect(previewed(editor)).to_have_text("Hello [user.name]")
    press(editor, "Save")
    expect(editor.get_by_role("status")).to_contain_text("Nothing had changed")
    assert saved(account)["version"] == 1


def test_a_mistake_is_named_and_nothing_typed_is_lost(editor, account):
    broken = "<p>One</p>\n{% frobnicate %}</textarea>"
    editor.get_by_label("HTML").fill(broken)
    press(editor, "Save")
    expect(editor.get_by_role("alert")).to_contain_text("line 2")
    expect(editor.get_by_label("HTML")).to_have_value(broken)

    editor.get_by_label("HTML").fill("{{ total }}")
    for variables, problem in (("{\n,}", "line 2, column 1"), ("[1]", "one JSON object"), ("{}", "is missing")):
        editor.get_by_label("Variables").fill(variables)
        press(editor, "Preview")
        expect(editor.get_by_role("region", name="Preview")).to_contain_text(problem)

    with editor.expect_event("dialog") as asking:
        editor.once("dialog", lambda dialog: dialog.dismiss())
        editor.get_by_role("link", name="Versions").click(no_wait_after=True)
    assert asking.value.type == "beforeunload"
    assert saved(account)["version"] == 1


def test_a_change_by_someone_else_is_replaced_only_after_a_warning(editor, account):
    ok(account.api.patch("/templates/welcome", json={"subject": "Theirs"}))
    editor.get_by_label("Subject").fill("Mine")
    press(editor, "Preview")
    press(editor, "Save")
    expect(editor.get_by_role("alert")).to_contain_text("Someone saved a newer version")
    assert saved(account)["subject"] == "Theirs"
    press(editor, "Save")
    assert saved(account)["subject"] == "Mine"


def test_a_language_is_added_and_an_earlier_version_restored_without_it(editor, account):
    first = saved(account)
    editor.get_by_label("Language to add").fill("de")
    press(editor, "Add language")
    editor.get_by_label("HTML").fill("<p>Hallo</p>")
    press(editor, "Save")
    expect(previewed(editor)).to_have_text("Hallo")
    assert saved(account)["locales"] == {"de": {"html": "<p>Hallo</p>"}}

    follow(editor, "Versions")
    follow(editor, "Version 1")
    post_twice(editor, "Restore this version")
    assert saved(account) | {"updated_at": first["updated_at"]} == first | {"version": 3}


def test_a_template_is_renamed_and_deleted(editor, account):
    follow(editor, "Settings")
    editor.get_by_label("Name").fill("greeting")
    press(editor, "Rename")
    ok(account.api.get("/templates/greeting"))
    post_twice(editor, "Delete template")
    expect(editor.get_by_text("No templates yet")).to_be_visible()
