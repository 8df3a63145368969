"""Opens and clicks, from the stream's setting to the figures."""

import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.account import job_ids_in, ok, refused, unique_address
from tests.support.command import Command
from tests.support.signatures import verifies
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver

SHOP = "https://user@shop.example/reset?token=secret&b=2#top"
HTML = f"<html><body>\r\n<p class=a>Grüße, <a href='{SHOP}'>reset</a></p>\r\n</body></html>\r\n"


@pytest.fixture(autouse=True)
def tracked(account):
    ok(account.api.patch("/streams/default", json={"track_opens": True, "track_clicks": True}))


@pytest.fixture
def anyone():
    """It follows no redirect, so it stays on loopback."""
    with httpx.Client(trust_env=False, verify=False, timeout=60) as client:
        yield client


def html_of(received):
    return received.message.get_body(["html"]).get_content()


def links_in(received):
    """The link, then the image."""
    return re.findall(r'"(http://[^"]+/t/[\w-]+)"', html_of(received))


def send(account, provider, **fields):
    to = unique_address()
    job_id = account.wait(account.send_job(to=to, **{"html": HTML, **fields}))["id"]
    return job_id, provider.wait_for(to)


def visits(account, job_id):
    events = [(each["type"], each["detail"]) for each in account.timeline(job_id)]
    return [each for each in events if each[0] in ("job.opened", "job.clicked")]


def figures(account, **filters):
    rows = ok(account.api.get("/stats", params=filters))["data"]
    return [sum(row[name] for row in rows) for name in ("accepted", "opened", "clicked")]


def test_repeats_make_one_event_which_only_a_webhook_that_names_it_gets(account, provider, anyone):
    with Receiver() as named, Receiver() as unnamed:
        ok(account.api.post("/webhooks", json={"url": named.url, "events": ["job.opened", "job.clicked"]}))
        ok(account.api.post("/webhooks", json={"url": unnamed.url}))
        job_id, received = send(account, provider)
        link, image = links_in(received)
        assert anyone.head(link).status_code == 302 and "clicked_at" not in account.job(job_id)

        with ThreadPoolExecutor(6) as threads:
            answers = list(threads.map(anyone.get, [link, image] * 6))

        assert {(each.status_code, each.headers["location"]) for each in answers[::2]} == {(302, SHOP)}
        assert {(each.headers["content-type"], each.content[:6]) for each in answers[1::2]} == {
            ("image/gif", b"GIF89a")
        }
        eventually(lambda: named.taken() == {(job_id, "job.opened"), (job_id, "job.clicked")})
        ok(account.stack.admin.post(f"/jobs/{job_id}/events", json={"delivery_status": "delivered"}))
        eventually(lambda: (job_id, "job.delivered") in unnamed.taken())
        assert not unnamed.taken() & named.taken()
    assert sorted(visits(account, job_id)) == [("job.clicked", "https://shop.example"), ("job.opened", "")]
    assert account.job(job_id).keys() >= {"opened_at", "clicked_at"} and figures(account) == [1, 1, 1]
    account.wait_for_credits(99)


@pytest.mark.parametrize("size", [3, 300_000])
def test_tracked_mail_verifies_keeps_its_other_parts_and_replays(account, provider, size):
    file = {"filename": "page.html", "content": list(HTML.encode())}
    body = account.email(html=HTML, text=SHOP + "\n" + "x\n" * size, attachments=[file])
    first = ok(account.post(body, "once"), 202)
    received = provider.wait_for(body["to"])

    assert verifies(received.content, ok(account.api.get("/domains"))["data"][0]["records"])
    assert len(links_in(received)) == 2 and "<p class=a>Grüße, " in html_of(received)
    assert received.message.get_body(["plain"]).get_content().startswith(SHOP)
    assert [each.get_payload(decode=True) for each in received.message.iter_attachments()] == [HTML.encode()]
    for setting in (True, False):
        ok(account.api.patch("/streams/default", json={"track_opens": setting, "track_clicks": setting}))
        again = ok(account.post(body, "once"), 202)
        assert (again["id"], again["replayed"]) == (first["id"], True)


def test_other_mail_is_byte_for_byte_what_was_sent(account, provider):
    plain = ok(account.api.post("/streams", json={"name": "plain"}))
    assert not plain["track_opens"] and not plain["track_clicks"]
    by_smtp = unique_address()
    job_ids_in(account.submit(account.message("Content-Type: text/html; charset=utf-8", body=HTML), [by_smtp]))
    to_two = account.send(html=HTML, cc=unique_address())["jobs"][0]["recipient"]

    for received in (send(account, provider, stream="plain")[1], *map(provider.wait_for, (by_smtp, to_two))):
        assert received.message.get_body(["html"]).get_payload(decode=True) == HTML.encode()


def test_each_email_of_a_batch_follows_its_own_stream_and_templates_have_figures(account, provider, anyone):
    sendy = Command.of(account)
    sendy("streams", "create", "digest", "--kind=bulk", "--track-clicks")
    html = '<a href="{{ unsubscribe_url }}">Leave</a> <a href="https://shop.example/{{ n }}">Shop</a>'
    ok(account.api.post("/templates", json={"name": "Weekly", "subject": "News", "html": html}))
    weekly = {"text": None, "stream": "digest", "template": {"id": "weekly", "variables": {"n": 7}}}
    batch = [account.email(**weekly), account.email(**weekly), account.email(html=HTML, text=None), account.email()]
    for email in ok(account.post(batch, path="/emails/batch"), 202)["data"]:
        account.wait(email["jobs"][0]["id"])

    digest = provider.wait_for(batch[0]["to"])
    [link] = links_in(digest)
    assert f'href="{digest.message["List-Unsubscribe"].strip("<>")}"' in html_of(digest)
    assert anyone.get(link).headers["location"] == "https://shop.example/7"
    assert len(links_in(provider.wait_for(batch[2]["to"]))) == 2

    eventually(lambda: figures(account) == [4, 0, 1])
    assert figures(account, by="template") == figures(account, template="WEEKLY") == [2, 0, 1]
    assert {row["template"] for row in sendy.json("stats", "--by=template")} == {"Weekly"}
    assert figures(account, by="template", stream="default") == [0, 0, 0]
    refused(account.api.get("/stats", params={"by": "tag"}), 400, "invalid_request")


def test_an_altered_link_leads_nowhere_and_reaches_no_other_page(account, provider, anyone):
    job_id, received = send(account, provider)
    link, _ = links_in(received)
    root = link.rpartition("/")[0]
    for altered in (link[:-1], link + "A", f"{root}/", f"{root}/https://other.example", f"{root}/%2e%2e%2fsign-in"):
        answer = anyone.get(altered)
        assert answer.status_code in (400, 404) and "location" not in answer.headers
    assert visits(account, job_id) == []
    assert anyone.get(link, params={"url": "https://other.example"}).headers["location"] == SHOP


def test_a_resend_counts_for_itself_and_an_erased_job_still_redirects(account, provider, anyone):
    job_id, received = send(account, provider, text=None)
    [resent] = ok(account.post({}, path=f"/jobs/{job_id}/resend"), 202)["jobs"]
    again = provider.wait_for(received.recipient, copies=2)
    assert verifies(again.content, ok(account.api.get("/domains"))["data"][0]["records"])
    link, _ = links_in(again)
    assert anyone.get(link).headers["location"] == SHOP
    eventually(lambda: "clicked_at" in account.job(resent["id"]))

    ok(account.api.post("/erasures", json={"address": received.recipient}))
    repeats = account.stack.count("console", "sendy_tracking_visits_total", result="repeat")
    assert anyone.get(links_in(received)[0]).headers["location"] == SHOP
    eventually(lambda: account.stack.count("console", "sendy_tracking_visits_total", result="repeat") > repeats)
    assert visits(account, job_id) == []


@pytest.mark.slow
def test_with_the_database_hung_a_link_redirects_and_counts_afterwards(stack, account, provider, anyone):
    job_id, received = send(account, provider)
    with stack.frozen("postgres"):
        assert anyone.get(links_in(received)[0]).headers["location"] == SHOP
    eventually(lambda: "clicked_at" in account.job(job_id), 60)
