"""Resending, acting on all that a search matches, and a stream's and an endpoint's settings."""

import pytest
from playwright.sync_api import expect
from standardwebhooks import Webhook

from tests.support.account import ok, tomorrow, unique_address
from tests.support.browser import follow, post_twice, press, row_of, sign_in
from tests.support.console import listed_jobs, text_of
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver


def open_page(page, account, path):
    sign_in(page, account.stack.env["SENDY_CONSOLE_URL"] + path, account.key)


@pytest.mark.browser
def test_what_matches_is_counted_canceled_and_resent_and_later_mail_is_left_alone(page, account):
    account.send(to=[unique_address() for _ in range(3)], subject="Wrong price", scheduled_at=tomorrow())
    other = account.send_job(scheduled_at=tomorrow())
    open_page(page, account, "/jobs")
    page.get_by_text("More filters").click()
    page.get_by_label("Subject contains").fill("price")
    press(page, "Search")
    press(page, "Cancel…")
    later = account.send_job(subject="Right price", scheduled_at=tomorrow())
    press(page, "Cancel 3 jobs")
    expect(page.get_by_role("status")).to_have_text("Canceled 3 jobs.")
    assert {job["id"] for job in account.jobs(status="queued")} == {other, later}

    press(page, "Retry now…")
    expect(page.get_by_role("heading", level=1)).to_have_text("Nothing to retry")
    follow(page, "Back to the list")
    press(page, "Resend…")
    ok(account.api.post(f"/emails/{account.job(later)['email_id']}/cancel"))
    press(page, "Resend 3 jobs")
    expect(page.get_by_role("alert")).to_contain_text("more jobs match")
    post_twice(page, "Resend 4 jobs")
    assert sum("resend_of" in job for job in account.jobs()) == 4


def test_two_windows_that_resend_a_job_send_it_once(console, operator, account):
    job_id = account.wait(account.send_job())["id"]
    path = f"/jobs/{job_id}"
    assert "It is queued again" in text_of(console.submit(path, "resend", resends="0"))
    assert "resent already" in text_of(operator.submit(path, "resend", resends="0"))
    assert len(account.jobs(resend_of=job_id)) == 1
    console.submit(path, "resend", resends=console.hidden(path, "resends"))
    assert len(account.jobs(resend_of=job_id)) == 2


def test_each_further_filter_narrows_the_list(console, account):
    ok(account.api.post("/templates", json={"name": "receipt", "subject": "Paid", "text": "Thanks"}))
    email = {"from": f"shop@{account.domain}", "to": "reject@simulator.test", "template": {"id": "receipt"}}
    [wanted] = ok(account.post(email), 202)["jobs"]
    account.wait(wanted["id"], "failed")
    account.wait(account.send_job())
    filters = {"error_code": "provider_rejected", "template": "receipt", "template_version": "1", "subject": "aid"}
    for name, value in (filters | {"sender": email["from"], "recipient_domain": "simulator.test"}).items():
        assert listed_jobs(console.get("/jobs", params={name: value})) == [wanted["id"]], name
    assert "By template" in console.read("/overview") and "receipt 0 1 0" in console.read("/overview")


@pytest.mark.browser
def test_a_stream_is_paused_and_tracked(page, account):
    open_page(page, account, "/streams")
    post_twice(page, "Pause", row_of(page, "default"))
    follow(page, "default")
    page.get_by_label("Track opens").check()
    post_twice(page, "Save settings")
    stream = ok(account.api.get("/streams/default"))
    assert (stream["paused"], stream["track_opens"], stream["track_clicks"]) == (True, True, False)

    job_id, streams = account.send_job(), page.url.removesuffix("/default")
    page.goto(streams.replace("streams", f"jobs/{job_id}"))
    expect(page.locator(".verdict")).to_contain_text("The stream default is paused")
    page.goto(streams)
    post_twice(page, "Resume")
    account.wait(job_id)


@pytest.mark.browser
def test_an_endpoint_is_changed_and_tested(page, account):
    with Receiver() as receiver:
        added = ok(account.api.post("/webhooks", json={"url": "http://127.0.0.1:9/"}))
        path = f"/webhooks/{added['id']}"
        open_page(page, account, path)
        page.get_by_label("URL").fill(receiver.url)
        page.get_by_label("job.opened").check()
        post_twice(page, "Save changes")
        webhook = ok(account.api.get(path))
        assert (webhook["url"], webhook["events"]) == (receiver.url, ["job.opened"])
        post_twice(page, "Send a test")
        [post] = eventually(lambda: receiver.posts)
        assert Webhook(added["secret"]).verify(post.body, post.headers)["type"] == "webhook.test"
        assert len(ok(account.api.get(f"{path}/deliveries"))["data"]) == 1
        for wrong in ({"url": "hooks"}, {"events": ["job.lost"]}, {"events": [1]}):
            assert ok(account.api.patch(path, json=wrong), 400)["field"] in wrong
        assert ok(account.api.patch(path, json={"events": []}))["events"] == []
        ok(account.api.delete(path))
