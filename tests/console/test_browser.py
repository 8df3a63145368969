"""The console in a real browser."""

import select
import socket
import uuid
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.account import ok, tomorrow, unique_address
from tests.support.browser import follow, post_twice, press, sign_in, too_small_to_tap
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
    name = row.get_by_role("link")
    name.focus()
    account.send(to=[f"delivered+{n}@simulator.test" for n in range(49)] + ["complaint@simulator.test"])
    account.send(to="reject@simulator.test")
    expect(row).to_have_text([account.domain, "100", "50.0%", "1.00%"])
    expect(name).to_be_focused()

    expect(page.get_by_role("cell", name="provider_rejected")).to_be_visible()
    eventually(lambda: int(page.locator(".legend .accepted strong").inner_text().replace(",", "")) >= 100)
    assert page.locator("path.accepted").get_attribute("d") != line_before
    expect(page.locator(".legend .median")).not_to_contain_text("–")
    assert loads == []


def test_markup_from_senders_and_providers_shows_as_text(page, stack, account, provider):
    subject, tag, reply, name = (f'"><img class=planted src=x> <b class=planted>{each}</b>' for each in "1234")
    account.update(name=name)
    address = provider.script(unique_address(), Step(data=f"554 5.6.0 {reply}"))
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


def test_no_page_is_wider_than_a_phone_or_too_small_for_a_finger(page, stack, account):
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
            assert too_small_to_tap(page) == [], address


def test_the_way_back_from_a_job_keeps_the_search(page, stack, account):
    address = unique_address()
    account.send(to=[address, unique_address()], scheduled_at=tomorrow())
    sign_in(page, f"{stack.env['SENDY_CONSOLE_URL']}/jobs?q={address}", account.key)
    follow(page, address)
    assert "1 other recipient" in press(page, "Cancel email for all 2 queued recipients")
    expect(page.get_by_role("status")).to_have_text("Canceled for 2 of 2 recipients.")
    page.locator("a.back").click()
    expect(page.get_by_role("searchbox")).to_have_value(address)


def test_mail_is_shown_with_no_script_form_link_or_remote_image(page, stack, account):
    ok(account.api.patch("/streams/default", json={"viewable": True}))
    with socket.create_server(("127.0.0.1", 0)) as sender:
        url = f"http://127.0.0.1:{sender.getsockname()[1]}"
        html = f"""<meta http-equiv=refresh content="0;url={url}"><link rel=preconnect href={url}>
            <h1 style="color: rgb(1, 2, 3)">Welcome</h1><script>document.body.textContent = "Ran"</script>
            <img src={url}/pixel><iframe src={url}></iframe><a href={url}>Open</a> <a href={url} target=_self>Here</a>
            <form action={url}><button>Pay</button></form>"""
        sign_in(page, f"{stack.env['SENDY_CONSOLE_URL']}/jobs/{account.send_job(html=html)}", account.key)
        mail = page.frame_locator("iframe.mail")
        for control in ("Open", "Pay", "Here"):
            mail.get_by_text(control).click()
            expect(mail.get_by_role("heading", name="Welcome")).to_have_css("color", "rgb(1, 2, 3)")
        page.reload()
        assert len(page.context.pages) == 1
        assert select.select([sender], [], [], 0)[0] == []


def test_a_domain_covers_its_subdomains_and_rotates_its_key(page, stack, account, dns_server):
    name = f"{uuid.uuid4().hex[:12]}.example"
    sign_in(page, stack.env["SENDY_CONSOLE_URL"] + "/domains", account.key)
    page.get_by_label("Domain to add").fill(name)
    post_twice(page, "Add domain")
    expect(page.get_by_role("status")).to_have_text(f"Added {name}.")
    path = urlsplit(page.url).path
    dns_server.publish(ok(account.api.get(path)))
    press(page, "Check DNS now")
    press(page, "Cover subdomains")
    account.wait(account.send_job(**{"from": f"hi@shop.{name}"}))

    post_twice(page, "Rotate DKIM key")
    record, value = page.locator("section").filter(has_text="Next DKIM key").locator(".copyable code").all_inner_texts()
    dns_server.records[record] = [value]
    press(page, "Check DNS now")
    expect(page.get_by_role("heading", name="Next DKIM key")).to_have_count(0)
    assert [each["name"] for each in ok(account.api.get(path))["records"] if each["purpose"] == "dkim"] == [record]


def test_a_list_of_suppressions_is_imported(page, stack, account):
    sign_in(page, stack.env["SENDY_CONSOLE_URL"] + "/suppressions", account.key)
    follow(page, "Import")
    listed = {"name": "bounces.csv", "mimeType": "text/csv", "buffer": b"email\nada@example.org\nbob@example.org\n"}
    page.get_by_label("A file").set_input_files(listed)
    page.get_by_label("Reason").select_option("hard_bounce")
    press(page, "Import")
    expect(page.get_by_role("status")).to_have_text("Imported 2 addresses.")
    assert account.suppressed() == {"ada@example.org": "hard_bounce", "bob@example.org": "hard_bounce"}


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_badge_has_the_contrast_that_wcag_asks_for(page, stack, scheme):
    page.emulate_media(color_scheme=scheme)
    page.goto(stack.env["SENDY_CONSOLE_URL"])
    paint = """state => {
        const badge = document.body.appendChild(document.createElement("span"));
        badge.className = `badge ${state}`;
        const style = getComputedStyle(badge), canvas = new OffscreenCanvas(1, 1).getContext("2d");
        return [style.color, style.backgroundColor].map(color => {
            canvas.fillStyle = color;
            canvas.fillRect(0, 0, 1, 1);
            return [...canvas.getImageData(0, 0, 1, 1).data].slice(0, 3);
        });
    }"""

    def luminance(color):
        linear = (each / 3294.6 if each <= 10 else ((each / 255 + 0.055) / 1.055) ** 2.4 for each in color)
        return sum(weight * each for weight, each in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    for state in ("queued", "accepted", "retrying", "failed", "off"):
        darker, lighter = sorted(map(luminance, page.evaluate(paint, state)))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, state
