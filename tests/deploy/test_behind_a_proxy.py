"""Plain HTTP from a proxy that ends TLS."""

import socket

import pytest

from tests.support.console import Console


def test_http_1_0_is_served(stack, account):
    with socket.create_connection(("127.0.0.1", stack.port("api")), timeout=60) as connection:
        connection.sendall(f"GET /v1/credits HTTP/1.0\r\nAuthorization: Bearer {account.key}\r\n\r\n".encode())
        reply = connection.makefile("rb").read()
    assert reply.startswith(b"HTTP/1.0 200") and b'"available"' in reply


@pytest.mark.parametrize(
    ("headers", "secure"),
    [
        ({}, False),
        ({"X-Forwarded-Proto": "https"}, True),
        ({"Origin": "https://mail.example.com", "Sec-Fetch-Site": "same-origin"}, True),  # the proxy says nothing
    ],
)
def test_the_cookie_is_secure_if_the_browser_came_by_https(stack, account, headers, secure):
    with Console(stack.env["SENDY_CONSOLE_URL"]) as console:
        response = console.sign_in(account.key, headers=headers, follow_redirects=False)
    assert ("; Secure" in response.headers["set-cookie"]) == secure
