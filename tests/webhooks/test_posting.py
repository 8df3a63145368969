"""Posting, against servers of the test's own on loopback."""

import asyncio
import errno
import socket
import socketserver
import ssl
import threading
import time
from contextlib import closing, suppress
from ipaddress import ip_network

import dns.message
import dns.rdatatype
import dns.rrset
import pytest

from sendy_deploy.certificates import write_self_signed
from sendy_webhooks.deliveries import posting
from sendy_webhooks.deliveries.posting import MAX_REPLY_BYTES, Poster, Reply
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
    async def send(url, allowed=LOOPBACK, timeout_seconds=30, times=1):
        async with Poster(allowed, f"127.0.0.1:{names.server_address[1]}", timeout_seconds) as poster:
            return [await poster.post(url, {}, b"{}") for _ in range(times)][-1]

    with socketserver.UDPServer(("127.0.0.1", 0), EveryNameIsLoopback) as names:
        threading.Thread(target=names.serve_forever, args=(0.02,), daemon=True).start()
        yield lambda url, **options: asyncio.run(send(url, **options))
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
    assert receiver.posts[0].headers["Host"] == f"{host}:{receiver.port}"


@pytest.mark.parametrize("host", ["[::ffff:127.0.0.1]", "[::1]", "2130706433", "127.1", "127.0.0.1.", "0x7f.1"])
def test_no_spelling_of_an_address_gets_past_the_check(post, receiver, host):
    assert "not a public address" in post(f"http://{host}:{receiver.port}/", allowed=[]).error
    assert receiver.posts == []


def test_a_url_keeps_its_escapes_and_gets_those_that_it_lacks(post, receiver):
    assert post(f"HTTP://Bücher.test:{receiver.port}/a b/%7e?sig=a%2Fb%3a&c=ü#d") == Reply(204)
    [sent] = receiver.posts
    assert sent.path == "/a%20b/%7e?sig=a%2Fb%3a&c=%C3%BC"
    assert sent.headers["Host"] == f"xn--bcher-kva.test:{receiver.port}"


def test_no_cookie_is_kept_and_no_compression_is_asked_for(post, receiver):
    receiver.reply_headers = {"Set-Cookie": "session=1"}
    assert post(f"http://hooks.test:{receiver.port}/", times=2) == Reply(204)
    assert not {"cookie", "accept-encoding"} & {name.lower() for name in receiver.posts[1].headers}


def test_a_long_header_in_a_reply_is_taken_but_not_a_huge_one(post, receiver):
    receiver.reply_headers = {"Content-Security-Policy": "x" * 12_000}
    assert post(receiver.url) == Reply(204)
    receiver.reply_headers = {"Content-Security-Policy": "x" * 200_000}
    assert "without an HTTP reply" in post(receiver.url).error


def test_a_refused_connection_is_reported_with_its_cause(post):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        error = post(f"http://hooks.test:{not_listening.getsockname()[1]}/").error
    assert error.startswith(f"Could not connect to hooks.test: [Errno {errno.ECONNREFUSED}]")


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
    receiver.reply_headers = {"Content-Encoding": "gzip"}  # untrue, and no matter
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


@pytest.mark.anyio
async def test_a_connection_is_used_again_until_the_endpoint_sends_too_much_between_posts(monkeypatch):
    monkeypatch.setattr(posting, "IDLE_CONNECTION_SECONDS", 600)
    body = bytes(MAX_REPLY_BYTES // 2)
    reply = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
    connections, hung_up = [], asyncio.Event()

    async def answer(reader, writer):
        connections.append(writer)
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            while await reader.readuntil(b"{}"):
                writer.write(reply)
        hung_up.set()

    monkeypatch.setattr(posting, "REPLY_BODY_SECONDS", 30)
    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server, Poster(LOOPBACK, None, 30) as poster:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        assert [await poster.post(url, {}, b"{}") for _ in range(3)] == [Reply(200)] * 3
        [connection] = connections
        connection.write(reply * 3)
        await asyncio.wait_for(hung_up.wait(), 30)


def test_retries_follow_the_standard_schedule():
    delays = [retry_delay_seconds(attempts, 0, 1) for attempts in range(1, 11)]
    minutes = [5 / 60, 5, 30, 120, 300, 600, 840, 1200, 1440]
    assert delays.pop() is None
    assert all(60 * least <= delay <= 66 * least for delay, least in zip(delays, minutes, strict=True))


def test_retry_after_lengthens_a_delay_up_to_a_day():
    assert [retry_delay_seconds(1, asked, 1) for asked in (90, 10**8)] == [90, 86400]
