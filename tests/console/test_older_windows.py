"""A page acts only on what it showed."""

import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from sendy_common.errors import SendyError
from sendy_console.pages.account_settings import route_of
from sendy_console.parts import conflicts
from sendy_console.parts.typed_addresses import addresses_in
from tests.support.account import ok, tomorrow, unique_address
from tests.support.browser import press, row_of, sign_in
from tests.support.console import text_of
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver


def refuses(page, address, button, meanwhile, read, fill=None, row=None):
    """Opens a page, lets a colleague make a change, and presses. What `read` gives must stay as they left it."""
    page.goto(address)
    meanwhile()
    theirs = read()
    if fill:
        page.get_by_label(fill[0]).fill(fill[1])
    press(page, button, row and row_of(page, row))
    assert page.get_by_role("alert").count() == 1, (address, button)
    assert read() == theirs, (address, button)


def try_the_forms_of_a_domain(page, url, account):
    api, stack = account.api, account.stack
    path = f"/domains/{ok(api.get('/domains'))['data'][0]['id']}"

    def read():
        domain = ok(api.get(path))
        return domain["subdomains"], [record["name"] for record in domain["records"]]

    def another_key():
        api.delete(f"{path}/dkim-keys/next")
        ok(api.post(f"{path}/dkim-keys", json={}))

    def share():
        other = stack.new_account(credits=0, trusted=False)
        ok(stack.admin.post(f"/domains/{account.domain}/shares", json={"account_id": other.id}))

    def another_key_while_one_is_typed():
        page.get_by_text("Bring your own key").click()
        page.get_by_label("Private key").fill("A key")
        another_key()

    another_key()
    refuses(page, url + path, "Discard this key", another_key, read)
    if "/accounts/" not in url:
        refuses(page, url + path, "Use this key next", another_key_while_one_is_typed, read, ("Selector", "mine"))
    ok(stack.admin.patch(f"/accounts/{account.id}{path}", json={"subdomains": True}))
    refuses(page, url + path, "Stop covering subdomains", share, read)
    refuses(page, url + path, "Delete", share, read)
    return share


def try_the_forms_of_members(page, url, account):
    api, person = account.api, unique_address()

    def read():
        return ok(api.get("/members"))["data"]

    def add():
        ok(api.post("/members", json={"email": person, "role": "admin"}))

    def demote():
        ok(api.patch(f"/members/{read()[0]['id']}", json={"role": "viewer"}))

    refuses(page, f"{url}/members", "Add member", add, read, ("Email address", person))
    refuses(page, f"{url}/members", "Save role", demote, read)


@pytest.mark.browser
def test_no_form_of_an_account_undoes_what_a_colleague_did_since(page, stack, account):
    url, api = stack.env["SENDY_CONSOLE_URL"], account.api
    sign_in(page, url, account.key)

    def get(path):
        return lambda: ok(api.get(path))

    def patch(path, **body):
        return lambda: ok(api.patch(path, json=body))

    ok(api.post("/templates", json={"name": "t", "text": "1", "locales": {"de": {"text": "eins"}}}))
    template = ok(api.patch("/templates/t", json={"text": "2"}))
    path = f"/templates/{template['id']}"
    refuses(page, f"{url}{path}/versions?version=1", "Restore this version", patch(path, text="3"), get(path))
    refuses(page, f"{url}{path}?locale=de", "Remove this language", patch(path, text="4"), get(path))
    refuses(page, f"{url}{path}/settings", "Delete template", patch(path, text="5"), get(path))
    refuses(page, f"{url}{path}/settings", "Rename", patch(path, name="theirs"), get(path), ("Name", "mine"))

    def make(path, **body):
        return lambda: ok(api.post(path, json=body))

    made = make("/templates", name="new", text="Theirs")
    refuses(page, f"{url}/templates", "Create template", made, get("/templates"), ("Name of the new", "new"))
    made = make("/streams", name="news", kind="bulk")
    refuses(page, f"{url}/streams", "Create stream", made, get("/streams"), ("Name", "news"))
    news = "/streams/news"
    refuses(page, url + news, "Save settings", patch(news, track_opens=True), get(news), ("Title", "Mine"))
    patch(news, paused=True)()
    refuses(page, f"{url}/streams", "Resume", lambda: [patch(news, paused=p)() for p in (False, True)], get(news))
    for button in "Pause", "Show content", "Make transactional", "Delete":
        ok(api.patch(news, json={"paused": False}))
        refuses(page, f"{url}/streams", button, lambda: (ok(api.delete(news)), made()), get(news), row="news")
    refuses(page, f"{url}/credits", "Save level", patch("/credits", low_at=5), get("/credits"), ("Warn under", "9"))

    address = unique_address()
    job_id = account.wait(account.send_job(to=address))["id"]
    ok(api.post("/suppressions", json={"address": address}))

    def complain():
        ok(stack.admin.post(f"/jobs/{job_id}/events", json={"delivery_status": "complained"}))

    refuses(page, f"{url}/suppressions", "Remove", complain, account.suppressed)

    try_the_forms_of_a_domain(page, url, account)
    try_the_forms_of_members(page, url, account)

    hook = "/webhooks/" + make("/webhooks", url="http://127.0.0.1:9/a", events=["credits.granted"])()["id"]
    for number, button in enumerate(("Save changes", "Turn off", "Delete")):
        refuses(page, url + hook, button, patch(hook, url=f"http://127.0.0.1:9/{number}"), get(hook))


@pytest.mark.browser
def test_no_form_of_the_operator_does_either(page, stack, account):
    console, path = stack.env["SENDY_ADMIN_URL"] + "/console", f"/accounts/{account.id}"
    sign_in(page, console, stack.env["SENDY_ADMIN_KEY"])
    url, [provider] = console + path, ok(stack.admin.get("/providers"))["data"]
    waiting = account.send_job(scheduled_at=tomorrow())

    def read():
        return ok(stack.admin.get(path)), account.job(waiting)["status"]

    def update(*changes):
        return lambda: [account.update(**each) for each in changes]

    refuses(page, url, "Pause", update({"paused": True, "pause_reason": "Theirs"}), read, ("Reason to pause", "Mine"))
    refuses(page, url, "Resume", update({"paused": False}, {"paused": True, "pause_reason": "Theirs"}), read)
    refuses(page, url, "Purge the queue", update({"paused": False}), read)
    refuses(page, f"{url}/settings", "Rename", update({"name": "Theirs"}), read, ("Account name", "Mine"))
    refuses(page, f"{url}/settings", "Save limit", update({"rate_limit": 5}), read, ("Jobs a second", "9"))
    refuses(page, f"{url}/settings", "Save retention", update({"retention_days": 900}), read, ("Days to keep", "30"))
    refuses(page, f"{url}/settings", "Save routes", update({"providers": [provider["name"]]}), read)

    try_the_forms_of_members(page, url, account)
    share = try_the_forms_of_a_domain(page, url, account)
    refuses(page, f"{url}/settings", "Close account", share, read, ("Type its name", "Theirs"))

    [domain] = ok(account.api.get("/domains"))["data"]
    theirs, mine = (stack.new_account(credits=0, trusted=False) for _ in range(2))

    def transfer():
        ok(stack.admin.post(f"/domains/{account.domain}/transfer", json={"account_id": theirs.id}))

    held = lambda: ok(theirs.api.get("/domains"))  # noqa: E731
    refuses(page, f"{url}/domains/{domain['id']}", "Transfer domain", transfer, held, ("To the account", mine.id))


@pytest.mark.browser
def test_enter_after_a_refused_take_back_takes_back(page, stack, account):
    sign_in(page, f"{stack.env['SENDY_ADMIN_URL']}/console/accounts/{account.id}/credits", stack.env["SENDY_ADMIN_KEY"])
    page.get_by_label("Amount").fill("500")
    press(page, "Take back")
    page.get_by_label("Amount").fill("50")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Took back 50 credits.")


def test_saving_after_a_conflict_shows_their_changes_and_keeps_those_to_other_parts(console, account):
    ok(account.api.post("/templates", json={"name": "t", "subject": "Old", "html": "<p>Old</p>"}))
    ok(account.api.patch("/templates/t", json={"subject": "Theirs", "html": "<p>Theirs</p>"}))
    typed = {"subject": "Old", "html": "<p>Mine</p>", "text": "", "layout": "", "version": "1"}
    response = console.submit("/templates/t", "save", **typed)
    assert 'name="subject" value="Theirs"' in response.text and 'name="version" value="2"' in response.text
    assert "HTML. You changed it too, so saving replaces their change. -<p>Old</p> +<p>Theirs</p>" in text_of(response)


@given(st.lists(st.tuples(*[st.sampled_from(["", "a", "b\nc"])] * 3), min_size=1, max_size=4))
def test_a_merge_loses_a_change_only_where_it_warns(parts):
    base, theirs, mine = ({str(at): part[side] for at, part in enumerate(parts)} for side in range(3))
    merged = conflicts.merged(base, theirs, mine)
    contested = {each.part for each in conflicts.differences(base, theirs, mine) if each.is_contested}
    assert all(merged[part] == mine[part] for part in base if mine[part] != base[part])
    assert {part for part in base if base[part] != theirs[part] != merged[part]} == contested


def test_trusting_a_domain_again_covers_its_subdomains(operator, account):
    path = f"/accounts/{account.id}/domains"
    assert "and its subdomains" in text_of(operator.submit(path, "trust", domain=account.domain, subdomains="true"))
    assert "covered already" in text_of(operator.submit(path, "trust", domain=account.domain))
    assert ok(account.api.get("/domains"))["data"][0]["subdomains"]


def test_a_replay_pressed_again_after_it_went_posts_once(console, account):
    with Receiver() as receiver:
        path = (
            "/webhooks/" + ok(account.api.post("/webhooks", json={"url": receiver.url, "events": ["job.queued"]}))["id"]
        )
        account.send()

        def delivered():
            return [each for each in ok(account.api.get(f"{path}/deliveries"))["data"] if each["status"] == "succeeded"]

        [delivery] = eventually(delivered)
        form = {name: console.hidden(path, name) for name in ("form_token", "attempts")}
        for _ in range(2):
            console.post(path, data={"action": "replay", "id": delivery["id"], **form})
            assert [each["attempts"] for each in eventually(delivered)] == [2]
        assert len(receiver.posts) == 2


@pytest.mark.parametrize(
    ("chosen", "saved"),
    [(["", "backup"], ["a", "b", "backup"]), (["", "a"], ["a", "b"]), (["", ""], []), (["backup", ""], ["backup"])],
)
def test_a_route_that_begins_with_the_default_providers_keeps_them(chosen, saved):
    assert route_of(chosen, ["a", "b"]) == saved


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("a@example.org, b@example.org", "a b"),
        ("a@example.org b@example.org;A@example.org", "a b"),
        ('"Lovelace, Ada" <a@example.org>; Smith, Bob <b@example.org>,', "a b"),
        ("a@example.org, Bob <b@example.org>", "a b"),
        ("[a@example.org](mailto:a@example.org) mailto:b%40example.org?subject=Hi", "a b"),
        ("\u200b“a@example.org”. 'b@example.org'", "a b"),
        ('"john smith"@example.org', '"john smith"'),
        ("o'neil@example.org", "o'neil"),
    ],
)
def test_every_address_that_was_typed_is_read(typed, found):
    assert " ".join(each.removesuffix("@example.org") for each in addresses_in(typed)) == found


@pytest.mark.parametrize(
    "typed",
    [
        "john smith@example.org",
        "*@example.org",
        "@example.org",
        "a@example.org, b",
        "john,smith@example.org",
        ".a@b.org",
        ",",
    ],
)
def test_what_is_not_plainly_addresses_is_refused(typed):
    with pytest.raises(SendyError):
        addresses_in(typed)


def test_suppress_and_block_take_every_address_and_erase_asks_for_one(stack, console, operator, account):
    both = [f"{name}@{uuid.uuid4().hex}.example" for name in "ab"]
    typed = ", ".join(both)
    console.submit("/suppressions", "add", address=typed)
    assert sorted(account.suppressed()) == both
    operator.submit("/blocks", "add", address=typed, account=account.id)
    assert all(ok(stack.admin.get("/blocks", params={"address": each}))["data"] for each in both)
    assert "Give one at a time" in text_of(operator.submit("/erasure", "find", address=typed))
    for site, path, action in (
        (console, "/suppressions", "add"),
        (operator, "/blocks", "add"),
        (operator, "/erasure", "find"),
    ):
        for wrong in ("john smith@example.org", "*@example.org"):
            assert site.submit(path, action, address=wrong).status_code == 400
