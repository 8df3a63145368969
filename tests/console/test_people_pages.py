"""What a sign-in keeps to itself, and the pages of the audit log and of operators."""

import csv
import io

from tests.support.account import ok
from tests.support.console import Console, text_of


def test_a_new_secret_is_shown_only_to_the_sign_in_that_made_it(stack, console):
    form = {"action": "create", "form_token": console.hidden("/api-keys", "form_token"), "name": "New", "scope": "full"}
    console.post("/api-keys", data=form, follow_redirects=False)
    unread = console.cookies["sendy_account_flash"]
    assert "Copy it now" not in text_of(console.sign_in(stack.new_account().key, then="/api-keys"))
    late = Console(console.base_url, cookies={**console.cookies, "sendy_account_flash": unread})
    assert "Copy it now" not in late.read("/api-keys")


def test_the_audit_log_has_a_page_and_a_csv_in_each_console(stack, account, console, operator):
    key = ok(stack.admin.post("/keys", json={"name": "=Deploy"}))
    named = stack.client(key["secret"], stack.env["SENDY_ADMIN_URL"] + "/v1/admin")
    ok(named.patch(f"/accounts/{account.id}", json={"rate_limit": 7}))
    for site in (console, operator):
        assert "rate_limit=7" in site.read("/audit-log", actor="=deploy", account=account.id)
        assert "No entries match" in site.read("/audit-log", actor=key["id"], last_day="2020-01-01")
        assert "must be written as YYYY-MM-DD" in text_of(site.get("/audit-log?first_day=yesterday"))
        [row] = csv.DictReader(io.StringIO(site.get("/audit-log/export", params={"actor": key["id"]}).text))
        assert (row["action"], row["target"], row["actor_name"]) == ("UpdateAccount", account.id, "'=Deploy")

    by_name = Console(stack.env["SENDY_ADMIN_URL"] + "/console")
    by_name.sign_in(key["secret"], then="")
    assert "Signed in with this" in by_name.read("/operators")
    operator.submit("/operators", "revoke_key", id=key["id"])
    assert by_name.get("/operators").url.path == "/console/sign-in"
