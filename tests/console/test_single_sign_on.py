"""People sign in through a real OpenID provider."""

import time
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.account import ok, tomorrow, unique_address
from tests.support.browser import follow, press, row_of
from tests.support.console import Console, account_console, operator_console, secret_in, text_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.external


@pytest.fixture(scope="module", autouse=True)
def running_provider(tmp_path_factory, stack, openid):
    consoles = stack.env["SENDY_CONSOLE_URL"], stack.env["SENDY_ADMIN_URL"] + "/console"
    with openid.running(tmp_path_factory.mktemp("openid"), *consoles):
        yield


@pytest.fixture
def person():
    return unique_address("person")


def add_member(account, email, role):
    return ok(account.api.post("/members", json={"email": email, "role": role}))


def log_of(account, **filters):
    return ok(account.api.get("/audit-log", params=filters))["data"]


def signed_in(url, email):
    """Returns the console, and the page that the provider led back to."""
    console = Console(url)
    return console, console.post(console.get("/sign-in/sso").url, data={"sub": email})


def sign_in_as(page, url, email):
    page.goto(url)
    follow(page, "Continue with single sign-on")
    page.locator("input[name=sub]").fill(email)
    press(page, "Authorize")


@pytest.mark.browser
@pytest.mark.parametrize("role", ["admin", "support", "viewer"])
def test_each_role_is_offered_what_it_may_do(stack, page, account, person, role):
    add_member(account, person.upper(), role)
    sign_in_as(page, stack.env["SENDY_CONSOLE_URL"] + "/suppressions", person)
    expect(page.locator(".who")).to_contain_text(person)
    expect(page.get_by_role("button", name="Suppress", exact=True)).to_have_count(int(role != "viewer"))
    if role != "viewer":
        page.locator("input[name=address]").fill("ada@example.org")
        press(page, "Suppress")
        assert list(account.suppressed()) == ["ada@example.org"]
    follow(page, "Members")
    expect(page.get_by_role("button", name="Add member")).to_have_count(int(role == "admin"))
    follow(page, "Audit log")
    expect(row_of(page, person)).to_have_count(2 if role == "viewer" else 3)  # added, signed in, suppressed
    press(page, "Sign out")
    assert [entry["actor_type"] for entry in log_of(account, actor=person, action="SignOut")] == ["member"]


@pytest.mark.browser
def test_an_operator_signs_in_and_acts_under_their_own_name(stack, page, account, person):
    added = ok(stack.admin.post("/operators", json={"email": person}))
    sign_in_as(page, f"{stack.env['SENDY_ADMIN_URL']}/console/accounts/{account.id}/members", person)
    page.get_by_label("Email address").fill("grace@example.com")
    press(page, "Add member")
    [entry] = log_of(account, action="CreateAccountMember")
    assert (entry["actor"], entry["actor_type"]) == (person, "operator") and entry["ip"]
    ok(stack.admin.delete(f"/operators/{added['id']}"))
    page.reload()
    expect(page.get_by_role("heading", name="Operator sign-in")).to_be_visible()


@pytest.mark.browser
def test_a_wrong_state_a_used_code_and_an_expired_token_let_nobody_in(stack, page, openid, account, person):
    add_member(account, person, "admin")
    url, answers = stack.env["SENDY_CONSOLE_URL"], []
    page.on("request", lambda request: "/sign-in/callback" in request.url and answers.append(request.url))

    page.goto(f"{url}/sign-in/sso")
    page.goto(f"{url}/sign-in/callback?code=any&state=wrong")
    expect(page.get_by_role("alert")).to_contain_text("was not started in this browser")

    page.goto(f"{url}/sign-in/sso")
    page.locator("input[name=sub]").fill(person)
    started = page.context.cookies()
    press(page, "Authorize")
    press(page, "Sign out")
    page.context.add_cookies(started)
    page.goto(answers[-1])
    expect(page.get_by_role("alert")).to_contain_text("invalid_grant")

    page.context.clear_cookies()
    with openid.troubled(claims={"exp": int(time.time()) - 120}):
        sign_in_as(page, url, person)
    expect(page.get_by_role("alert")).to_contain_text("expired_token")
    page.goto(f"{url}/jobs")
    assert urlsplit(page.url).path == "/sign-in"
    assert len(log_of(account, action="SignIn")) == 1


@pytest.mark.parametrize("claim", ["nonce", "aud", "iss"])
def test_a_token_that_was_made_for_another_is_refused(stack, openid, account, person, claim):
    add_member(account, person, "admin")
    with openid.troubled(claims={claim: "http://127.0.0.1:9"}):
        _, answer = signed_in(stack.env["SENDY_CONSOLE_URL"], person)
    assert answer.status_code == 403 and "answer is not valid" in text_of(answer)


def test_an_unverified_address_a_stranger_and_a_provider_that_is_down_each_get_a_clear_page(stack, openid, account):
    url, unverified = stack.env["SENDY_CONSOLE_URL"], unique_address("unverified")
    add_member(account, unverified, "admin")
    assert f"has not verified {unverified}" in text_of(signed_in(url, unverified)[1])

    stranger = unique_address()
    assert f"{stranger} is not a member of any account" in text_of(signed_in(url, stranger)[1])
    add_member(account, stranger, "admin")
    assert "is not an operator" in text_of(signed_in(stack.env["SENDY_ADMIN_URL"] + "/console", stranger)[1])

    def refusals():
        entries = ok(stack.admin.get("/audit-log", params={"actor": stranger}))["data"]
        return sorted((entry["target"], entry["outcome"]) for entry in entries)

    eventually(lambda: refusals() == [("console", "refused"), ("operator-console", "refused")])

    with openid.troubled(down=True):
        answer = Console(url).get("/sign-in/sso")
    assert answer.status_code == 503 and "The sign-in provider is not answering" in text_of(answer)


def test_the_provider_is_asked_with_pkce_state_and_nonce(stack):
    answers = (Console(stack.env["SENDY_CONSOLE_URL"]).get("/sign-in/sso", follow_redirects=False) for _ in range(2))
    first, second = (parse_qs(urlsplit(answer.headers["location"]).query) for answer in answers)
    assert first["redirect_uri"] == [stack.env["SENDY_CONSOLE_URL"] + "/sign-in/callback"]
    assert all(first[name] != second[name] for name in ("code_challenge", "state", "nonce"))


def test_a_person_switches_among_their_own_accounts_only(stack, account, person):
    second, foreign = stack.new_account(), stack.new_account()
    second.update(name="Second shop")
    add_member(account, person, "admin")
    add_member(second, person, "viewer")
    console, _ = signed_in(stack.env["SENDY_CONSOLE_URL"], person)
    before, token = (
        Console(stack.env["SENDY_CONSOLE_URL"], cookies=console.cookies),
        console.hidden("/jobs", "form_token"),
    )
    assert account.domain in console.read("/domains")

    assert console.post("/switch-account", data={"form_token": token, "account_id": foreign.id}).status_code == 404
    console.post("/switch-account", data={"form_token": token, "account_id": second.id})
    assert second.domain in console.read("/domains")
    assert console.submit("/suppressions", "add", address=unique_address()).status_code == 403
    assert before.get("/jobs").url.path == "/sign-in"
    assert second.domain in signed_in(stack.env["SENDY_CONSOLE_URL"], person)[0].read("/domains")


def test_a_new_role_a_removal_and_closing_the_account_reach_a_person_who_is_signed_in(stack, account, person):
    member = add_member(account, person, "admin")
    console, _ = signed_in(stack.env["SENDY_CONSOLE_URL"], person)
    made = secret_in(console.submit("/api-keys", "create", name="Theirs", scope="full"))
    [key] = [each for each in ok(account.api.get("/api-keys"))["data"] if each["name"] == "Theirs"]
    assert key["created_by"] == member["id"] and "expires_at" not in key

    ok(account.api.patch(f"/members/{member['id']}", json={"role": "support"}))
    assert console.submit("/api-keys", "create", name="More", scope="full").status_code == 403
    job_id = account.send_job(scheduled_at=tomorrow())
    console.submit(f"/jobs/{job_id}", "cancel")
    account.wait(job_id, "failed", error="canceled")

    ok(account.api.delete(f"/members/{member['id']}"))
    assert console.get("/jobs").url.path == "/sign-in"
    ok(stack.client(made).get("/jobs"))

    add_member(account, person, "admin")
    console, _ = signed_in(stack.env["SENDY_CONSOLE_URL"], person)
    ok(stack.admin.delete(f"/accounts/{account.id}"))
    assert console.get("/jobs").url.path == "/sign-in"


def test_signing_out_ends_every_copy_of_the_cookie(stack, account, person):
    add_member(account, person, "viewer")
    by_person, _ = signed_in(stack.env["SENDY_CONSOLE_URL"], person)
    for console in (by_person, account_console(account), operator_console(stack)):
        copy = Console(console.base_url, cookies=console.cookies)
        assert copy.get("/jobs").url.path.endswith("/jobs")
        console.post("/sign-out", data={"form_token": console.hidden("/jobs", "form_token")})
        assert copy.get("/jobs").url.path.endswith("/sign-in")
    ok(account.api.get("/jobs"))
