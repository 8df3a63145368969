"""Chromium, kept off the network, and what people do in it."""

import re
import shutil
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
# What the browser says when it holds back something in a frame of mail.
_FRAME_HELD = re.compile("sandboxed|img-src")


@contextmanager
def chromium():
    """Playwright runs an event loop meanwhile, so `asyncio.run` cannot be used inside."""
    path = next(filter(None, map(shutil.which, NAMES)), None)
    assert path, f"The browser tests need one of {', '.join(NAMES)} on PATH."
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=FLAGS) as browser:
        yield browser


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """Fails its test on a script error, a missing file or a breach of the content security policy."""
    errors = []

    def note(message):
        is_a_refusal = message.text.startswith("Failed to load resource") and "/static/" not in message.location["url"]
        if message.type == "error" and not is_a_refusal and not _FRAME_HELD.search(message.text):
            errors.append(message.text)

    with browser.new_context(permissions=["clipboard-read", "clipboard-write"], ignore_https_errors=True) as context:
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("console", note)
        yield page
    assert errors == []


def sign_in(page, url, key):
    page.goto(url)
    page.get_by_label("key").fill(key)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def press(page, name, within=None):
    """Presses a button that leads to a page, agrees if it asks, and waits for that page. Returns what was asked."""
    asked = []

    def agree(dialog):
        asked.append(dialog.message)
        dialog.accept()

    page.on("dialog", agree)
    with page.expect_navigation():
        # By keyboard, since a test's next click on the same spot would be taken for a double click.
        (within or page).get_by_role("button", name=name, exact=True).press("Enter")
    page.remove_listener("dialog", agree)
    return " ".join(asked)


def post_twice(page, name, within=None):
    """What a double click can do at worst: the form is posted twice, and the answer to the first is never seen."""

    def repeat(route):
        request = route.request
        if request.method == "POST":
            headers = {name: request.all_headers()[name] for name in ("cookie", "content-type")}
            httpx.post(
                request.url,
                content=request.post_data_buffer,
                headers=headers,
                verify=False,
                trust_env=False,
                timeout=60,
            )
        route.continue_()

    page.route("**/*", repeat)
    press(page, name, within)
    page.unroute("**/*")


def row_of(page, text):
    return page.get_by_role("row").filter(has_text=text)


def too_small_to_tap(page):
    """What is under 44 px either way. A link inside a sentence is exempt, and a checkbox is tapped by its label."""
    return page.locator("a, button, summary, select, input:not([type=hidden])").evaluate_all(
        """all => all
            .filter(each => each.checkVisibility() && !each.matches("p a:not(.alone), .skip"))
            .map(each => each.type === "checkbox" ? each.closest("label") : each)
            .filter(each => Math.min(each.offsetWidth, each.offsetHeight) < 44)
            .map(each => each.outerHTML.slice(0, 120))"""
    )
