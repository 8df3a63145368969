"""One-click unsubscribe (RFC 8058), from the header in the mail to the next mail that is stopped."""

import html
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.account import job_ids_in, ok, unique_address
from tests.support.browser import chromium
from tests.support.signatures import verifies
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver

ONE_CLICK = {"List-Unsubscribe": "One-Click"}


@pytest.fixture(autouse=True)
def digest(account):
    ok(account.api.post("/streams", json={"name": "digest", "kind": "bulk"}))


@pytest.fixture
def anyone():
    with httpx.Client(trust_env=False, verify=False, timeout=60) as client:
        yield client


def link_in(received):
    [value] = received.message.get_all("List-Unsubscribe")
    assert received.message.get_all("List-Unsubscribe-Post") == ["List-Unsubscribe=One-Click"]
    return re.fullmatch(r"<(\S+)>", value)[1]


def send_digest(account, provider, **fields):
    """Returns the recipient, the job's id and the link."""
    to = unique_address()
    job_id = account.send_job(to=to, stream="digest", **fields)
    account.wait(job_id)
    return to, job_id, link_in(provider.wait_for(to))


def entries(account):
    listed = ok(account.api.get("/suppressions", params={"stream": "*"}))["data"]
    return [(entry["address"], entry["reason"], entry["stream"], entry["job_id"]) for entry in listed]


def unsubscribes(account, job_id):
    return sum(event["type"] == "job.unsubscribed" for event in account.timeline(job_id))


def records_of(account):
    return ok(account.api.get("/domains"))["data"][0]["records"]


def test_one_click_stops_the_next_digest_and_returns_its_credit_while_a_receipt_arrives(account, provider, anyone):
    template = {"name": "weekly", "subject": "News", "text": "Leave at {{ unsubscribe_url }}"}
    ok(account.api.post("/templates", json=template))
    to = unique_address()
    weekly = {"from": account.sender, "to": to, "stream": "digest", "template": {"id": "weekly"}}
    [first] = ok(account.post(weekly), 202)["jobs"]
    received = provider.wait_for(to)
    link = link_in(received)

    assert link.startswith(account.stack.env["SENDY_API_URL"] + "/") and to.partition("@")[0] not in link
    assert received.message.get_content().strip() == f"Leave at {link}"
    assert verifies(received.content, records_of(account))
    assert not verifies(received.content.replace(b"Unsubscribe: <http", b"Unsubscribe: <hxxp"), records_of(account))
    assert not verifies(received.content.replace(b"One-Click", b"Two-Click"), records_of(account))

    assert anyone.get(link, params=ONE_CLICK).status_code == anyone.head(link).status_code == 200
    assert entries(account) == []

    answer = anyone.post(link, data=ONE_CLICK)
    assert answer.status_code == 200 and "set-cookie" not in answer.headers
    assert entries(account) == [(to, "unsubscribe", "digest", first["id"])] and account.suppressed() == {}

    [second] = ok(account.post(weekly | {"to": to.upper()}), 202)["jobs"]
    assert "unsubscribed" in account.wait(second["id"], "failed", error="recipient_suppressed")["error"]["message"]
    account.wait(account.send_job(to=to, subject="Receipt"))
    receipt = provider.wait_for(to, copies=2).message
    assert receipt["Subject"] == "Receipt" and "List-Unsubscribe" not in receipt
    account.wait_for_credits(98)


def test_each_recipient_of_an_email_has_a_signed_link_of_their_own(account, provider, anyone):
    ada, bob = unique_address("ada"), unique_address("bob")
    account.send(to=ada, bcc=bob, stream="digest")
    copies = [provider.wait_for(ada), provider.wait_for(bob)]
    assert all(verifies(copy.content, records_of(account)) for copy in copies)

    as_multipart = {"List-Unsubscribe": (None, "One-Click")}
    assert anyone.post(link_in(copies[1]), files=as_multipart).status_code == 200

    assert [address for address, *_ in entries(account)] == [bob]


def test_a_senders_own_link_is_left_alone_but_half_of_the_pair_is_replaced(account, provider):
    own, half = unique_address(), unique_address()
    account.send(to=own, stream="digest", headers={"list-unsubscribe": "<mailto:leave@example.com>"})
    stray = account.message("Sendy-Stream: digest", "List-Unsubscribe:", "List-Unsubscribe-Post: Maybe")
    job_ids_in(account.submit(stray, [half]))

    message = provider.wait_for(own).message
    assert message.get_all("List-Unsubscribe") == ["<mailto:leave@example.com>"]
    assert "List-Unsubscribe-Post" not in message
    assert link_in(received := provider.wait_for(half)) and verifies(received.content, records_of(account))


def test_repeated_clicks_make_one_entry_and_one_event(stack, account, provider, anyone):
    to, job_id, link = send_digest(account, provider)
    account.wait(later := account.send_job(to=to, stream="digest"))
    counted = stack.count("console", "sendy_unsubscribe_requests_total", result="unsubscribed")

    with Receiver() as receiver, ThreadPoolExecutor(8) as threads:
        hook = ok(account.api.post("/webhooks", json={"url": receiver.url, "events": ["job.unsubscribed"]}))
        assert {answer.status_code for answer in threads.map(anyone.post, [link] * 8)} == {200}
        assert anyone.post(link_in(provider.wait_for(to, copies=2))).status_code == 200
        event = eventually(lambda: receiver.posts)[0].data
        ok(account.api.delete(f"/webhooks/{hook['id']}"))

    assert (event["job_id"], event["recipient"], event["stream"], event["status"]) == (job_id, to, "digest", "accepted")
    assert (len(entries(account)), unsubscribes(account, job_id), unsubscribes(account, later)) == (1, 1, 0)
    assert stack.count("console", "sendy_unsubscribe_requests_total", result="unsubscribed") == counted + 9
    eventually(lambda: sum(day["unsubscribed"] for day in ok(account.api.get("/stats"))["data"]) == 1)


def test_undoing_without_end_makes_only_so_many_events_and_lifts_no_entry_of_the_accounts(account, provider, anyone):
    to, job_id, link = send_digest(account, provider)
    for _ in range(12):
        assert "You are unsubscribed" in anyone.post(link).text
        assert "subscribed again" in anyone.post(link, data={"action": "undo"}).text
    assert entries(account) == [] and unsubscribes(account, job_id) == 10

    ok(account.api.post("/suppressions", json={"address": to, "stream": "digest"}))
    anyone.post(link)
    page = anyone.post(link, data={"action": "undo"}).text
    assert "You are unsubscribed" in page and "Undo" not in page
    assert entries(account) == [(to, "manual", "digest", "")]


def test_the_page_names_the_sender_as_text_and_not_the_recipient(account, provider, anyone):
    to, _, link = send_digest(account, provider, **{"from": f'"<i>Shop</i> & Co" <{account.sender}>'})
    page = anyone.get(link)

    assert "<i>" not in page.text and "<i>Shop</i> & Co" in html.unescape(page.text) and to not in page.text
    assert (
        page.headers["cache-control"] == "no-store" and "default-src 'none'" in page.headers["content-security-policy"]
    )


@pytest.mark.browser
def test_a_reader_unsubscribes_and_undoes_it_in_a_browser_with_no_scripts(account, provider):
    to, job_id, link = send_digest(account, provider)
    with chromium() as browser:
        page, statuses = browser.new_page(java_script_enabled=False), set()
        page.on("response", lambda response: statuses.add(response.status))
        page.goto(link)
        assert f"digest emails from {account.sender}" in page.inner_text("main")

        page.get_by_role("button", name="Unsubscribe").click()
        page.get_by_role("heading", name="You are unsubscribed").wait_for()
        assert entries(account) == [(to, "unsubscribe", "digest", job_id)]
        page.get_by_role("button", name="Undo").click()
        page.get_by_role("heading", name="You are subscribed again").wait_for()

    assert statuses <= {200, 304}
    account.wait(account.send_job(to=to, stream="digest"))


@pytest.mark.browser
def test_a_second_tap_where_the_button_was_does_not_undo_it(account, provider):
    with chromium() as browser:
        for language, width in (("en", 320), ("de", 390), ("fr", 1280)):
            to, _, link = send_digest(account, provider)
            page = browser.new_page(locale=language, viewport={"width": width, "height": 700})
            page.goto(link)
            before = page.get_by_role("button").bounding_box()
            page.get_by_role("button").click()
            page.locator("[value=undo]").wait_for(state="attached")
            page.wait_for_load_state()

            assert before["x"] + before["width"] < page.get_by_role("button").bounding_box()["x"]
            page.mouse.click(before["x"] + before["width"] / 2, before["y"] + before["height"] / 2)
            assert to in [address for address, *_ in entries(account)]


def test_the_page_speaks_the_browsers_language_and_names_the_stream_by_its_title(account, provider, anyone):
    ok(account.api.patch("/streams/digest", json={"title": "<News> & {mail}"}))
    _, _, link = send_digest(account, provider)

    for accepted, language, button in [
        ("de-CH,de;q=0.9,en;q=0.8", "de", "Abmelden"),
        ("ja, fr;q=0.5", "fr", "Se désabonner"),
        ("es-419", "es", "Darse de baja"),
        ("pt-BR", "pt", "Cancelar inscrição"),
        ("en-GB,de;q=0.5", "en", "Unsubscribe"),
        ("<?>", "en", "Unsubscribe"),
    ]:
        page = anyone.get(link, headers={"Accept-Language": accepted}).text
        assert f'lang="{language}"' in page and f">{button}</button>" in page
        assert "<bdi>&lt;News&gt; &amp; {mail}</bdi>" in page and "digest" not in page
    assert "ungültig" in anyone.get(link[:-1], headers={"Accept-Language": "de"}).text


def test_a_link_works_though_it_gained_the_punctuation_after_it(account, provider, anyone):
    to, job_id, link = send_digest(account, provider)

    assert {anyone.get(link + ending).status_code for ending in (".", ")", ").", "%3E", ",")} == {200}
    assert anyone.post(f"{link}.").status_code == 200 and entries(account) == [(to, "unsubscribe", "digest", job_id)]


def test_an_altered_link_or_one_of_an_erased_address_gets_a_plain_404_page(stack, account, provider, anyone):
    to, _, link = send_digest(account, provider)
    base = link.rpartition("/")[0]

    def assert_not_found(*links):
        for answer in (anyone.request(method, each) for each in links for method in ("GET", "POST")):
            assert answer.status_code == 404 and "This link is not valid" in answer.text, answer.url
        assert entries(account) == []

    assert_not_found(link[:-1] + "01"[link[-1] == "0"], link[:-1], f"{link}/", f"{link}%0Ax", f"{base}/", f"{base}/%FF")
    ok(stack.admin.post("/erasures", json={"address": to, "account_id": account.id}))
    assert_not_found(link)


def test_a_link_outlives_its_stream_and_making_the_stream_again_brings_nobody_back(account, provider, anyone):
    (early, _, early_link), (late, _, late_link) = send_digest(account, provider), send_digest(account, provider)
    anyone.post(early_link)
    ok(account.api.delete("/streams/digest"))
    anyone.post(late_link)

    ok(account.api.post("/streams", json={"name": "Digest", "kind": "bulk"}))

    for job in account.send(to=[early, late], stream="digest")["jobs"]:
        account.wait(job["id"], "failed", error="recipient_suppressed")


@pytest.mark.slow
def test_with_suppression_hung_a_click_gets_503_and_its_retry_makes_the_one_event(stack, account, provider, anyone):
    to, job_id, link = send_digest(account, provider)
    with stack.frozen("suppression"):
        answer = anyone.post(link, data=ONE_CLICK)
    assert answer.status_code == 503 and answer.headers["retry-after"] and "You are unsubscribed" not in answer.text

    eventually(lambda: anyone.post(link, data=ONE_CLICK).status_code == 200)
    assert entries(account) == [(to, "unsubscribe", "digest", job_id)] and unsubscribes(account, job_id) == 1
