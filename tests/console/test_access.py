"""Who gets into the console, and what its forms and cookies withstand."""

import re

import pytest

from tests.support.account import ok, tomorrow, unique_address
from tests.support.console import Console, account_console, operator_console, text_of
from tests.support.waiting import eventually

SIGN_OUT = '<form class="who" method="post" action="/sign-out">'


@pytest.fixture
def visitor(stack):
    with Console(stack.env["SENDY_CONSOLE_URL"]) as console:
        yield console


def new_key(account, scope):
    return ok(account.api.post("/api-keys", json={"name": "Another", "scope": scope}))


def test_signing_in_leads_to_the_page_that_was_asked_for(visitor, account):
    door = visitor.get("/suppressions?q=ada")
    assert door.url.path == "/sign-in"
    inside = visitor.post(door.url, data={"key": f"  {account.key}\n"})
    assert inside.url.raw_path == b"/suppressions?q=ada"


@pytest.mark.parametrize("target", ["//elsewhere.test", "/\\elsewhere.test", "https://elsewhere.test", "/\t/x.test"])
def test_signing_in_never_leads_to_another_site(visitor, account, target):
    response = visitor.sign_in(account.key, then=target, follow_redirects=False)
    assert response.headers["location"] == visitor.get("/", follow_redirects=False).headers["location"]


def test_the_cookie_hides_the_key_and_is_kept_from_scripts_and_other_sites(stack, visitor, account):
    operator = Console(stack.env["SENDY_ADMIN_URL"] + "/console")
    for console, key, path in ((visitor, account.key, "/"), (operator, stack.env["SENDY_ADMIN_KEY"], "/console")):
        cookie = console.sign_in(key, follow_redirects=False).headers["set-cookie"]
        assert {"HttpOnly", "SameSite=lax", f"Path={path}", "Max-Age=43200"} <= set(cookie.split("; "))
        assert key not in cookie
        assert key not in stack.log("console")


def test_a_send_key_cannot_sign_in(visitor, account):
    response = visitor.sign_in(new_key(account, "send")["secret"])
    assert response.status_code == 403
    assert "This key can only send" in text_of(response)
    assert not visitor.cookies


def test_neither_site_takes_the_others_key_or_cookie(stack, visitor, account):
    operator = Console(stack.env["SENDY_ADMIN_URL"] + "/console")
    assert operator.sign_in(account.key).status_code == 401
    assert visitor.sign_in(stack.env["SENDY_ADMIN_KEY"]).status_code == 401
    operator.cookies.set("sendy_operator", account_console(account).cookies["sendy_account"])
    assert operator.get("/dashboard").url.path == "/console/sign-in"


def test_the_operators_pages_are_not_on_the_accounts_listener(stack, visitor):
    visitor.cookies = operator_console(stack).cookies
    assert visitor.get("/console/dashboard").status_code == 404


def test_a_revoked_key_ends_its_sign_in(visitor, account):
    key = new_key(account, "full")
    assert visitor.sign_in(key["secret"]).url.path == "/jobs"
    ok(account.api.delete(f"/api-keys/{key['id']}"))
    eventually(lambda: visitor.get("/jobs").url.path == "/sign-in")
    assert not visitor.cookies


def test_signing_out_forgets_the_key(account):
    console = account_console(account)
    assert console.post("/sign-out").status_code == 403
    console.post("/sign-out", data={"form_token": console.hidden("/jobs", "form_token")})
    assert console.get("/jobs").url.path == "/sign-in"


def test_wrong_keys_are_throttled_and_a_right_one_still_gets_in(stack, account):
    # As Envoy passes on another client, so that the other tests' address is not throttled.
    visitor = Console(f"http://127.0.0.1:{stack.port('console-pages')}", headers={"X-Forwarded-For": "192.0.2.7"})
    answers = [visitor.sign_in(key) for key in ("", "wrong", "ключ", "a\nb", "x" * 5000, "wrong again")]
    assert (answers[0].status_code, answers[-1].status_code) == (401, 429)
    assert {answer.status_code for answer in answers} == {401, 429}
    assert visitor.sign_in(account.key).url.path == "/jobs"


@pytest.mark.parametrize(
    "forgery",
    [
        {"form_token": ""},
        {"form_token": "guessé"},
        {"headers": {"Origin": "http://127.0.0.1:1"}},
        {"headers": {"Origin": "null"}},
        {"headers": {"Sec-Fetch-Site": "same-site"}},
    ],
    ids=str,
)
def test_a_form_from_another_site_changes_nothing(account, forgery):
    response = account_console(account).submit("/suppressions", "add", address=unique_address(), **forgery)
    assert response.status_code == 403
    assert account.suppressed() == {}


def test_another_site_cannot_sign_a_visitor_in(stack, visitor, account):
    assert visitor.sign_in(account.key, headers={"Origin": "https://elsewhere.test"}).status_code == 403
    assert not visitor.cookies
    assert visitor.sign_in(account.key, headers={"Origin": stack.env["SENDY_CONSOLE_URL"]}).url.path == "/jobs"


def test_an_oversized_form_is_refused(visitor):
    assert visitor.sign_in("x" * 70_000).status_code == 413


def test_pages_allow_no_outside_or_inline_code_and_are_not_cached(account):
    headers = account_console(account).get("/jobs").headers
    policy = headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert headers["cache-control"] == "no-store"


def test_another_accounts_job_is_not_found(stack, account):
    other = stack.new_account()
    job_id = other.send_job()
    console = account_console(account)
    assert console.get(f"/jobs/{job_id}").status_code == 404
    assert "No jobs match" in console.read("/jobs", q=job_id)
    assert "No jobs match" in console.read("/jobs", account=other.id)


def test_a_read_key_sees_no_control_that_it_cannot_use(stack, visitor, account):
    ok(account.api.post("/suppressions", json={"address": "ada@example.org"}))
    ok(account.api.post("/webhooks", json={"url": "http://127.0.0.1:9/hooks", "events": ["credits.low"]}))
    ok(account.api.post("/domains", json={"name": f"mail.{account.domain}"}))
    ok(account.api.post("/templates", json={"name": "welcome", "subject": "Hi", "html": "<p>Hi</p>"}))
    account.send(scheduled_at=tomorrow())
    visitor.sign_in(new_key(account, "read")["secret"])

    seen, waiting = set(), {"/jobs"}
    while waiting:
        seen.add(path := waiting.pop())
        response = visitor.get(path)
        assert response.status_code == 200, path
        forms = re.findall(r'<form[^>]* method="post"[^>]*>', response.text)
        assert forms == [SIGN_OUT] or "text/csv" in response.headers["content-type"], path
        waiting |= set(re.findall(r'<a [^>]*href="(/[^"?#]*)', response.text)) - seen
    assert {path.split("/")[1] for path in seen if path.count("/") > 1} >= {"jobs", "domains", "webhooks"}
    assert "/suppressions/import" not in seen

    assert visitor.submit("/suppressions", "remove", listed="ada@example.org").status_code == 403
    assert list(account.suppressed()) == ["ada@example.org"]


def test_a_refused_form_that_a_browser_posts_again_is_not_tried_again(console, account):
    form = {"address": "ada@example.org", "stream": "news", "form_token": console.hidden("/jobs", "form_token")}
    assert console.submit("/suppressions", "add", **form).status_code == 400
    ok(account.api.post("/streams", json={"name": "news", "kind": "bulk"}))
    assert "has not been tried again" in text_of(console.submit("/suppressions", "add", **form))
    del form["form_token"]
    assert "is suppressed on news" in text_of(console.submit("/suppressions", "add", **form))
