from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from tests.support.browser import browser, page
from tests.support.console import account_console, operator_console
from tests.support.dns_server import DnsServer
from tests.support.openid import OpenIdProvider
from tests.support.postgres import postgres
from tests.support.provider import Provider
from tests.support.stack import Stack

__all__ = ["browser", "page", "postgres"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def provider():
    with Provider() as server:
        yield server


@pytest.fixture(scope="session")
def dns_server():
    with DnsServer() as server:
        yield server


@pytest.fixture(scope="session")
def openid():
    return OpenIdProvider()


@pytest.fixture(scope="session")
def stack(tmp_path_factory, provider, dns_server, openid):
    """The stack that most tests share. Its clocks run fast, and each test has an account of its own."""
    with Stack(
        tmp_path_factory.mktemp("stack"),
        providers=provider.url,
        dns_server=dns_server.address,
        retry_base_seconds=0.2,
        max_attempts=4,
        lease_seconds=4,
        reconcile_seconds=3,
        domain_recheck_seconds=1,
        provider_timeout_seconds=20,
        pause_at_bounce_rate=0.2,
        webhook_allow_networks="127.0.0.0/8",
        webhook_retry_scale=0.001,
        **openid.settings,
    ) as running:
        yield running


@pytest.fixture
def account(stack):
    return stack.new_account()


@pytest.fixture
def console(account):
    with closing(account_console(account)) as signed_in:
        yield signed_in


@pytest.fixture
def operator(stack):
    with closing(operator_console(stack)) as signed_in:
        yield signed_in


@pytest.fixture
def anyio_backend():
    return "asyncio"
