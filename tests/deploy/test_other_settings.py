"""Settings that differ from the local stack's, tried on one more replica."""

import smtplib
import socket

import pytest

from sendy_deploy.local.home import free_port
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def strict_port(stack):
    port = free_port()
    settings = {"smtp_allow_cleartext": "false", "smtp_timeout_seconds": 2, "smtp_max_connections": 3}
    with stack.another(
        "smtp-edge", smtp_listen=f"127.0.0.1:{port}", smtps_listen="", smtp_proxy_protocol="true", **settings
    ):
        yield port


class BehindProxy(smtplib.SMTP):
    def _get_socket(self, host, port, timeout):
        connection = socket.create_connection((host, port), 20)
        connection.sendall(b"PROXY TCP4 192.0.2.7 127.0.0.1 40000 25\r\n")
        return connection


def connect(port):
    return BehindProxy("127.0.0.1", port, "client.test")


def test_auth_before_starttls_is_refused_where_tls_is_required(strict_port, account):
    with connect(strict_port) as client:
        client.ehlo()
        assert not client.has_extn("auth")
        assert client.docmd("AUTH PLAIN AGEAYg==")[0] == 538
        client.starttls()
        client.login("anyone", account.key)
        client.sendmail(account.sender, ["a@example.org"], account.message())
    account.wait_for_credits(99)


def test_connections_over_the_limit_and_stalled_clients_get_421(strict_port):
    stalled = [connect(strict_port) for _ in range(3)]
    with pytest.raises(smtplib.SMTPConnectError, match="421"):
        connect(strict_port)

    for client in stalled:
        assert client.getreply()[0] == 421
        client.close()
    connect(strict_port).quit()


@pytest.mark.slow
def test_bodies_and_timelines_go_after_their_retention_but_ids_statuses_and_keys_stay(stack, account):
    body = account.email()
    ended = account.post(body, "k").json()
    job = account.wait(ended["jobs"][0]["id"])
    waiting = account.send(to=["delivered@simulator.test", "tempfail@simulator.test"])
    account.wait(waiting["jobs"][1]["id"], "queued", attempts=2)
    account.update(paused=True)

    def has_body(email):
        return bool(stack.sql("intake", "SELECT FROM bodies WHERE email_id = $1", email["id"]))

    assert has_body(ended)
    with stack.another("intake", body_retention_days=0, event_retention_days=0, prune_seconds=0.2):
        eventually(lambda: not account.timeline(job["id"]))
    assert (has_body(ended), has_body(waiting)) == (False, True)
    assert account.timeline(waiting["jobs"][1]["id"])
    assert account.post(body, "k").json()["jobs"] == [job]
