"""Posting, against servers of the test's own on loopback."""

import asyncio
import socketserver
import ssl
import threading
import time
from ipaddress import ip_network

import dns.message
import dns.rdatatype
import dns.rrset
import pytest

from sendy_deploy.certificates import write_self_signed
from sendy_webhooks.deliveries.posting import Poster, Reply
from sendy_webhooks.deliveries.schedule import retry_delay_seconds
from tests.support.webhook_receiver import Receiver

LOOPBACK = [ip_network("127.0.0.0/8")]


class EveryNameIsLoopback(socketserver.BaseRequestHandler):
    def handle(self):
        data, connection = self.request
        response = dns.message.make_response(dns.message.from_wire(data))
        [question] = response.question
        if question.rdtype == dns.rdatatype.A:
            response.answer.append(dns.rrset.from_text(question.name, 60, "IN", "A", "127.0.0.1"))
        connection.sendto(response.to_wire(), self.client_address)


@pytest.fixture
def post():
    async def send(url, allowed, timeout_seconds):
        poster = Poster(allowed, f"127.0.0.1:{names.server_address[1]}", timeout_seconds)
        async with poster.connections() as connections:
            return await poster.post(connections, url, {}, b"{}")

    with socketserver.UDPServer(("127.0.0.1", 0), EveryNameIsLoopback) as names:
        threading.Thread(target=names.serve_forever, args=(0.02,), daemon=True).start()
        yield lambda url, allowed=LOOPBACK, timeout_seconds=30: asyncio.run(send(url, allowed, timeout_seconds))
        names.shutdown()


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.mark.parametrize("host", ["hooks.test", "localhost", "127.0.0.1"])
def test_a_host_that_leads_to_a_private_address_is_reached_only_if_allowed(post, receiver, host):
    url = f"http://{host}:{receiver.port}/"
    assert "not a public address" in post(url, allowed=[]).error
    assert receiver.posts == []
    assert post(url) == Reply(204)
    assert receiver.posts[0].headers["host"] == f"{host}:{receiver.port}"


def test_neither_a_redirect_nor_a_proxy_is_followed(post, receiver, monkeypatch):
    with Receiver() as elsewhere:
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{elsewhere.port}")
        monkeypatch.setenv("no_proxy", "")
        receiver.status, receiver.reply_headers = 307, {"Location": elsewhere.url}
        assert post(receiver.url) == Reply(307, "The endpoint answered 307. Redirects are not followed.")
        assert elsewhere.posts == []


def test_the_certificate_is_checked_against_the_name(post, tmp_path, monkeypatch):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    write_self_signed(cert, key, "hooks.test")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(cert, key)
    with Receiver(tls) as receiver:
        assert "certificate verify failed" in post(f"https://hooks.test:{receiver.port}/").error
        monkeypatch.setenv("SSL_CERT_FILE", str(cert))
        assert post(f"https://hooks.test:{receiver.port}/") == Reply(204)
        assert "mismatch" in post(f"https://other.test:{receiver.port}/").error


def test_silence_ends_at_the_deadline(post, receiver):
    receiver.answering.clear()
    assert post(receiver.url, timeout_seconds=0.2) == Reply(0, "No reply within 0.2 s.")


def test_an_endless_reply_is_cut_off_and_its_status_counts(post, receiver):
    receiver.status, receiver.endless_body = 200, True
    assert post(receiver.url) == Reply(200)


@pytest.mark.parametrize("spelling", ["%a, %d %b %Y %H:%M:%S GMT", "%A, %d-%b-%y %H:%M:%S GMT", "%a %b %d %H:%M:%S %Y"])
def test_retry_after_may_be_a_date_in_any_of_the_three_forms(post, receiver, spelling):
    date = time.strftime(spelling, time.gmtime(time.time() + 3600))
    receiver.status, receiver.reply_headers = 503, {"Retry-After": date}
    assert 3500 < post(receiver.url).retry_after_seconds <= 3600


@pytest.mark.parametrize("value", ["Sun, 06 Nov 1994 08:49:37 GMT", "soon", "-5", "Sun, 99 Nov 99999999999 08:49 GMT"])
def test_a_retry_after_that_is_past_or_unreadable_is_ignored(post, receiver, value):
    receiver.status, receiver.reply_headers = 503, {"Retry-After": value}
    assert post(receiver.url) == Reply(503, "The endpoint answered 503.", 0)


def test_retries_follow_the_standard_schedule():
    delays = [retry_delay_seconds(attempts, 0, 1) for attempts in range(1, 11)]
    minutes = [5 / 60, 5, 30, 120, 300, 600, 840, 1200, 1440]
    assert delays.pop() is None
    assert all(60 * least <= delay <= 66 * least for delay, least in zip(delays, minutes, strict=True))


def test_retry_after_lengthens_a_delay_up_to_a_day():
    assert [retry_delay_seconds(1, asked, 1) for asked in (90, 10**8)] == [90, 86400]
