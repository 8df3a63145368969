"""What one account does by SMTP leaves room for another's small send."""

import smtplib
import socket
from contextlib import ExitStack

import pytest

from sendy_deploy.local.home import free_port
from tests.support.account import job_ids_in, unique_address

MAX_CONNECTIONS = 20


@pytest.fixture(scope="module")
def small_port(stack):
    port = free_port()
    with stack.another(
        "smtp-edge", smtp_listen=f"127.0.0.1:{port}", smtps_listen="", smtp_max_connections=MAX_CONNECTIONS
    ):
        yield port


def connect(port):
    return smtplib.SMTP("127.0.0.1", port, "client.test", timeout=30)


def send(port, account):
    with connect(port) as client:
        client.login("anyone", account.key)
        assert client.sendmail(account.sender, [unique_address()], account.message()) == {}


def test_an_account_gets_half_of_the_connections_and_idle_strangers_give_way(stack, small_port, account):
    other = stack.new_account()
    with ExitStack() as exits:
        held = [exits.enter_context(connect(small_port)) for _ in range(MAX_CONNECTIONS // 2)]
        for client in held:
            client.login("anyone", account.key)
        one_more = exits.enter_context(connect(small_port))
        one_more.ehlo()
        one_more.user, one_more.password = "anyone", account.key
        with pytest.raises(smtplib.SMTPAuthenticationError, match=r"451.*quota of connections"):
            one_more.auth("PLAIN", one_more.auth_plain)
        assert one_more.getreply()[0] == 421

        for _ in range(2 * MAX_CONNECTIONS):
            idle = exits.enter_context(socket.create_connection(("127.0.0.1", small_port), 30))
            assert idle.recv(100).startswith(b"220 ")
        send(small_port, other)
        assert all(client.noop()[0] == 250 for client in held)
    send(small_port, account)


def test_unfinished_uploads_use_up_only_their_own_accounts_buffers(stack, account):
    other, line = stack.new_account(), b"x" * 998 + b"\r\n"
    with ExitStack() as exits:
        uploads = [exits.enter_context(account.smtp()) for _ in range(4)]
        for client in uploads:
            exits.callback(client.close)
            client.mail(account.sender)
            client.rcpt(unique_address())
            client.docmd("DATA")
            client.send(account.message(body=line * 40_000))

        assert job_ids_in(other.submit(other.message(body=line * 1000), ["delivered@simulator.test"]))
        code, text = uploads[-1].docmd(".")
        assert code == 451 and b"its quota" in text
