"""The console in a browser, as in production: behind Envoy's TLS, with a webhook receiver on HTTPS."""

import ssl

import pytest
from playwright.sync_api import expect
from standardwebhooks import Webhook

from sendy_deploy.certificates import write_self_signed
from tests.deploy.production import Site
from tests.support.browser import browser, follow, page, post_twice, sign_in
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver

__all__ = ["browser", "page"]

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def site(servers, provider):
    site = Site(servers, provider, replicas=1, services=("billing", "intake", "webhooks", "console"))
    site.sendy("migrate")
    with site.running():
        yield site


def https_receiver(cert, key):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(cert, key)
    return Receiver(tls)


def test_endpoints_on_https_are_added_and_get_their_posts_if_they_can_be_trusted(site, page, tmp_path):
    account = eventually(site.new_account)
    write_self_signed(*(unknown := (tmp_path / "cert.pem", tmp_path / "key.pem")))
    sign_in(page, f"https://{site.home.address('console')}/webhooks", account.key)
    assert [cookie["secure"] for cookie in page.context.cookies()] == [True]

    def add(receiver):
        follow(page, "Webhooks")
        page.get_by_label("URL").fill(f"https://127.0.0.1:{receiver.port}/hooks")
        post_twice(page, "Add endpoint")
        return page.url, page.get_by_role("status").locator("code").inner_text()

    def shows(url, text):
        return eventually(lambda: page.goto(url) and text in page.locator("main").inner_text(), every=0.5)

    with https_receiver(site.servers.cert, site.servers.key) as trusted, https_receiver(*unknown) as untrusted:
        (trusted_page, secret), (untrusted_page, _) = add(trusted), add(untrusted)
        job_id = account.send_job()
        shows(trusted_page, "HTTP 204")
        shows(untrusted_page, "its certificate is not from an authority that Sendy trusts")
        expect(page.locator("h1 .badge")).to_have_text("Failing")
        [post] = trusted.posts
        assert Webhook(secret).verify(post.body, post.headers)["data"]["job_id"] == job_id
        assert untrusted.posts == []
