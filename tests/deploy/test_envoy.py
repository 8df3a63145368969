"""What Envoy refuses before any service hears of it."""

import grpc
import httpx
import pytest
from google.api.httpbody_pb2 import HttpBody

from sendy.dispatcher.v1.feedback_pb2_grpc import FeedbackServiceStub
from sendy_common.runtime.settings import load
from sendy_deploy import envoy
from tests.deploy.settings_reference import required
from tests.support.account import refused

LOOPBACK = {"SENDY_ENVOY_API_LISTEN": "localhost:8080", "SENDY_ENVOY_CONSOLE_LISTEN": "[::1]:8082"}


def load_with(monkeypatch, settings):
    monkeypatch.setattr("os.environ", dict.fromkeys(required("envoy-config"), "127.0.0.1:9") | settings)
    return load(envoy.Settings)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({}, "SENDY_ENVOY_API_LISTEN and SENDY_ENVOY_CONSOLE_LISTEN"),
        (LOOPBACK | {"SENDY_ENVOY_ADMIN_LISTEN": "[::]:8081"}, "SENDY_ENVOY_ADMIN_LISTEN"),
    ],
)
def test_plain_http_beyond_loopback_must_be_asked_for(settings, named, monkeypatch, capsys):
    with pytest.raises(SystemExit):
        load_with(monkeypatch, settings)
    assert f"in the clear to {named}. Set SENDY_TLS_CERT" in capsys.readouterr().err
    assert load_with(monkeypatch, settings | {"SENDY_HTTP_ALLOW_CLEARTEXT": "true"}).tls_cert is None


def test_loopback_needs_no_tls(monkeypatch):
    assert load_with(monkeypatch, LOOPBACK).tls_cert is None


def test_a_large_post_to_a_feedback_route_never_reaches_the_dispatcher(stack):
    def heard():
        return [
            stack.count("dispatcher", "sendy_feedback_total", source=source, result="ignored")
            for source in ("ses", "sendgrid")
        ]

    def post(route, content):
        return httpx.post(f"{url}/v1/feedback/{route}", content=content, trust_env=False, timeout=60)

    url, before, megabyte = stack.env["SENDY_API_URL"], heard(), b"x" * 2**20
    refused(post("ses", megabyte * 29), 413, "message_too_large")
    refused(post("sendgrid?from=us", iter([megabyte] * 3)), 413, "message_too_large")  # of no stated length
    for compression in (None, grpc.Compression.Gzip):
        with grpc.insecure_channel(url.removeprefix("http://")) as channel, pytest.raises(grpc.RpcError):
            FeedbackServiceStub(channel).ReceiveSns(HttpBody(data=megabyte * 3), timeout=60, compression=compression)
    assert heard() == before

    refused(post("sendgrid", megabyte), 401, "unauthenticated")
    assert heard() == [before[0], before[1] + 1]
