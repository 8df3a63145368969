"""Logging in to a relay by XOAUTH2, with tokens from a fake service on loopback."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest

from sendy_dispatcher.providers.base import CheckFailed
from sendy_dispatcher.providers.settings import ProviderSettings, make_provider
from tests.support.dispatching import Rig
from tests.support.provider import Provider

MAILBOX = "me@example.com"


class TokenHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        relay, asked = self.server.relay, self.server.relay.asked
        asked.append(form := dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())))
        if form["client_secret"] == "s3+cr~t":
            relay.tokens.add((MAILBOX, token := f"token-{len(asked)}"))
            status, body = 200, {"access_token": token, "expires_in": relay.token_life, "refresh_token": f"r-{token}"}
        else:
            status, body = 401, {"error": "invalid_client", "error_description": f"Not {form['client_secret']}"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def relay():
    with Provider() as relay, ThreadingHTTPServer(("127.0.0.1", 0), TokenHandler) as service:
        service.relay, relay.tokens, relay.asked, relay.token_life = relay, set(), [], "3599"
        relay.url = f"smtp://me%40example.com@127.0.0.1:{relay.port}?auth=xoauth2&client_id=id&client_secret=s3+cr~t"
        relay.url += f"&token_url=http://127.0.0.1:{service.server_port}/tenant/token"
        threading.Thread(target=service.serve_forever, args=[0.05], daemon=True).start()
        yield relay
        service.shutdown()


def provider_at(url):
    settings = ProviderSettings(providers=url)
    return make_provider(settings.provider_urls[0], settings)


def test_many_connections_share_one_token(relay):
    async def scenario():
        rig = Rig(relay.url, lambda _: provider_at(f"{relay.url}&scope=send%20mail"))
        await rig.all_become("accepted", rig.intake.queue("a", 10), 60)
        await rig.relay.close()

    asyncio.run(scenario())
    form = {"grant_type": "client_credentials", "client_id": "id", "client_secret": "s3+cr~t", "scope": "send mail"}
    assert relay.asked == [form] and relay.connections > 1


def test_an_expired_token_is_renewed_with_the_newest_refresh_token(relay):
    async def scenario():
        provider = provider_at(f"{relay.url}&refresh_token=first")
        return [await provider.check() for _ in range(2)]

    relay.token_life = 0
    assert all("logged in" in said for said in asyncio.run(scenario()))
    assert [(form["grant_type"], form["refresh_token"]) for form in relay.asked] == [
        ("refresh_token", "first"),
        ("refresh_token", "r-token-1"),
    ]


def test_a_token_that_the_relay_refuses_is_not_used_again(relay):
    async def scenario():
        provider = provider_at(relay.url)
        await provider.check()
        relay.tokens.clear()
        with pytest.raises(CheckFailed, match="535"):
            await provider.check()
        await provider.check()

    asyncio.run(scenario())
    assert len(relay.asked) == 2


def test_a_wrong_secret_is_explained_and_not_shown(relay):
    with pytest.raises(CheckFailed, match="`token_url`: invalid_client Not <secret>"):
        asyncio.run(provider_at(relay.url.replace("s3+cr~t", "wr0ng")).check())
