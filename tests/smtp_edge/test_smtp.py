"""SMTP as clients really speak it."""

import base64
import re
import smtplib
import socket
import ssl
from contextlib import ExitStack

import pytest

from tests.support.account import job_ids_in, unique_address


@pytest.fixture
def trust(stack):
    return ssl.create_default_context(cafile=stack.data / "config/smtp-cert.pem")


@pytest.fixture
def stranger(stack):
    with smtplib.SMTP("127.0.0.1", stack.port("smtp"), "client.test", timeout=30) as client:
        client.ehlo()
        yield client


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def test_the_extensions_are_offered(stranger):
    offered = {"pipelining", "enhancedstatuscodes", "size", "8bitmime", "smtputf8", "starttls", "auth"}
    assert set(stranger.esmtp_features) == offered


def test_mail_goes_after_starttls_and_on_the_implicit_tls_port(stack, account, stranger, trust):
    stranger.starttls(context=trust)
    with smtplib.SMTP_SSL("127.0.0.1", stack.port("smtps"), "client.test", context=trust) as implicit:
        for client in (stranger, implicit):
            client.login("anyone", account.key)
            client.sendmail(account.sender, [unique_address()], account.message())
    account.wait_for_credits(98)


def test_auth_login_works_on_one_line_and_in_lower_case(account, stranger):
    assert stranger.docmd("auth", f"login {encoded('anyone')}")[0] == 334
    assert stranger.docmd(encoded(account.key))[0] == 235


def test_mail_needs_a_login_and_a_wrong_key_is_refused(stranger):
    assert stranger.docmd("MAIL FROM:<a@example.com>") == (530, b"5.7.0 Authentication required")
    code, text = stranger.docmd("AUTH PLAIN", encoded("\0anyone\0wrong"))
    assert (code, text[:5]) == (535, b"5.7.8")
    assert stranger.docmd("MAIL FROM:<a@example.com>")[0] == 530


def test_three_failed_logins_end_the_connection(stack):
    client = smtplib.SMTP("127.0.0.1", stack.port("smtp"), "client.test", timeout=30)
    client.ehlo()
    assert [client.docmd("AUTH PLAIN", encoded("\0a\0wrong"))[0] for _ in range(3)] == [535] * 3
    assert client.getreply()[0] == 421
    client.close()


def test_pipelined_commands_with_common_parameters_are_answered_in_order(account):
    with account.smtp() as client:
        client.send(
            f"MAIL FROM: <{account.sender}> AUTH=<> BODY=8BITMIME\r\nRCPT TO:<bad>\r\n"
            f"RCPT TO:<{unique_address()}> NOTIFY=NEVER\r\nDATA\r\n"
        )
        replies = [client.getreply() for _ in range(4)]
        assert [code for code, _ in replies] == [250, 501, 250, 354]
        assert replies[1][1].startswith(b"5.1.3")
        client.send(account.message() + b".\r\nNOOP\r\n")
        assert client.getreply()[1].startswith(b"2.0.0 Queued as ")
        assert client.getreply()[0] == 250


def test_every_reply_has_an_enhanced_code(account):
    with account.smtp() as client:
        for command in ("NOOP", "RSET", "DATA", "RCPT TO:<a@example.org>", "MAIL", "VRFY a", "HELP", "EXPN a", "WHAT"):
            code, text = client.docmd(command)
            assert re.match(rf"{code // 100}\.\d+\.\d+ ", text.decode()), (command, code, text)


def test_a_dot_after_a_bare_line_feed_does_not_end_the_message(account, provider):
    to = unique_address()
    smuggled = f"one\n.\nMAIL FROM:<x@bank.example>\r\ntwo\n.\r\nRCPT TO:<{to}>\r\n"
    with account.smtp() as client:
        client.mail(account.sender)
        client.rcpt(to)
        client.docmd("DATA")
        client.send(account.message(body=smuggled) + b".\r\n")
        assert client.getreply()[0] == 250
        assert client.noop() == (250, b"2.0.0 OK")
    assert provider.wait_for(to).content.endswith(smuggled.replace("\r\n", "\n").replace("\n", "\r\n").encode())


def test_an_international_address_travels_with_smtputf8(account, provider):
    to = "用户-" + unique_address()
    with account.smtp() as client:
        client.sendmail(account.sender, [to], account.message(f"To: {to}"), ["SMTPUTF8"])
    assert "SMTPUTF8" in provider.wait_for(to).options


def test_a_login_after_helo_works(account, stranger):
    stranger.helo("printer")
    assert stranger.docmd("AUTH PLAIN", encoded(f"\0anyone\0{account.key}"))[0] == 235
    stranger.sendmail(account.sender, [unique_address()], account.message())
    account.wait_for_credits(99)


def test_a_name_or_second_address_in_the_envelope_is_a_fault_of_the_address(account):
    paths = ["<Ada L <a@example.org>>", "Ada <a@example.org>", "Ada L", "<<a@example.org>>", "<a@x.org>, <b@x.org>"]
    with account.smtp() as client:
        assert client.docmd(f"MAIL FROM:<Shop <{account.sender}>>")[1].startswith(b"5.1.7 ")
        client.mail(account.sender)
        for path in paths:
            code, text = client.docmd(f"RCPT TO:{path}")
            assert (code, text[:5]) == (501, b"5.1.3") and b"address" in text, path
        assert client.docmd("RCPT TO:<a@example.org> RRVS=2026")[0] == 555
        assert b"double quotes" in client.docmd("RCPT TO:<taro..y@example.org>")[1]
        assert client.docmd('RCPT TO:<"taro..y"@example.org>')[0] == 250


def test_a_loosely_written_message_arrives_mended_and_replays(account, provider):
    to = unique_address()
    message = f"From: Shop, Inc. <{account.sender}>\nSendy-Idempotency-Key: k\n\nOne\n\nTwo\n".encode()
    job_ids = job_ids_in(account.submit(message.replace(b"\n", b"\r\r\n"), [to]))

    content = provider.wait_for(to).content
    assert f'\r\nFrom: "Shop, Inc." <{account.sender}>\r\n'.encode() in content
    assert content.endswith(b"\r\n\r\nOne\r\n\r\nTwo\r\n")
    assert job_ids_in(account.submit(message.replace(b"\n", b"\r\n"), [to])) == job_ids


def test_recipients_named_for_sendgrid_are_refused(account):
    code, text = account.submit(account.message('X-SMTPAPI: {"to": ["b@example.org"]}'), [unique_address()])
    assert code == 554 and "X-SMTPAPI" in text
    assert job_ids_in(account.submit(account.message('X-SMTPAPI: {"category": "to"}'), [unique_address()]))


def test_dots_survive_in_a_message_of_many_slices_and_an_empty_message_ends(account, provider):
    to, body = unique_address(), (b".\r\n..\r\n.a.\r\n" + b"." * 700 + b"\r\n") * 500
    with account.smtp() as client:
        client.mail(account.sender)
        client.rcpt(to)
        client.docmd("DATA")
        assert b"`From`" in client.docmd(".")[1]
        client.sendmail(account.sender, [to], account.message(body=body))
    assert provider.wait_for(to).content.endswith(b"\r\n\r\n" + body)


def test_the_greeting_comes_with_200_connections_open_and_one_in_mid_upload(stack, account):
    with ExitStack() as exits:
        uploader = exits.enter_context(account.smtp())
        uploader.mail(account.sender)
        uploader.rcpt("delivered@simulator.test")
        uploader.docmd("DATA")
        uploader.send(account.message(body=(b"x" * 76 + b"\r\n") * 400_000))
        for _ in range(200):
            connection = exits.enter_context(socket.create_connection(("127.0.0.1", stack.port("smtp")), 10))
            assert connection.recv(100).startswith(b"220 ")
        uploader.send(b".\r\n")
        code, text = uploader.getreply()
    assert job_ids_in((code, text.decode()))
