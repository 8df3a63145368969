"""The address guard, as pure functions: nothing here connects or looks anything up."""

from ipaddress import ip_address, ip_network

import pytest
from hypothesis import given, strategies

from sendy_common.errors import SendyError
from sendy_webhooks.endpoints.destinations import checked_url, may_reach

PRIVATE_V4 = """0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 168.63.129.16 169.254.169.254 172.16.0.1 192.0.0.192 192.168.1.1
    198.18.0.1 203.0.113.9 224.0.0.1 240.0.0.1 255.255.255.255""".split()  # noqa: SIM905
PRIVATE_V6 = """:: ::1 ::10.1.2.3 ::ffff:0:10.1.2.3 fe80::1 fec0::1 fd00:ec2::254 ff02::1 ff0e::1 64:ff9b:1::a01:203
    2001::1 2001:db8::1 3fff::1""".split()  # noqa: SIM905


def forms(v4):
    """Plain, IPv4-mapped, NAT64 and 6to4."""
    in_6to4 = (0x2002 << 112) | (int(ip_address(v4)) << 80) | 1
    return [ip_address(form) for form in (v4, f"::ffff:{v4}", f"64:ff9b::{v4}", in_6to4)]


@pytest.mark.parametrize("address", PRIVATE_V4)
def test_a_private_ipv4_address_is_refused_in_every_form(address):
    assert [may_reach(form, []) for form in forms(address)] == [False] * 4


@pytest.mark.parametrize("address", PRIVATE_V6)
def test_a_private_ipv6_address_is_refused(address):
    assert not may_reach(ip_address(address), [])


def test_a_public_address_passes_in_every_form():
    assert all(may_reach(address, []) for address in [*forms("93.184.215.14"), ip_address("2606:4700::1")])


def test_an_allowed_network_opens_only_itself():
    allowed = [ip_network("10.2.0.0/16"), ip_network("fd12::/64")]
    assert [may_reach(form, allowed) for form in forms("10.2.3.4")] == [True, True, False, False]
    assert may_reach(ip_address("fd12::1"), allowed)
    assert not may_reach(ip_address("10.3.0.1"), allowed)


@pytest.mark.parametrize(
    "url",
    ["https://example.com", "HTTP://Example.com.:8080/a b?c=ü#d", "https://bücher.example/x", "http://my_app/hook"],
)
def test_an_ordinary_url_is_kept_as_written(url):
    assert checked_url(f" {url}\n", []) == url


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://10.0.0.1/", "not a public address"),
        ("http://[::ffff:10.0.0.1]/", "not a public address"),
        ("http://[fe80::1%25eth0]/", "not a public address"),
        ("http://LOCALHOST.:3000/", "not a public address"),
        ("http://app.localhost/", "not a public address"),
        ("http://2130706433/", "must look like"),
        ("http://0x7f.1/", "must look like"),
        ("http://0177.0.0.1/", "must look like"),
        ("example.com/hooks", "must look like"),
        ("ftp://example.com/", "must look like"),
        ("http://a..example/", "must look like"),
        ("http://a b.example/", "must look like"),
        ("http://example.com:99999/", "must look like"),
        ("https://me:password@example.com/", "user name or password"),
        ("https://example.com/\r\nHost: other", "line break"),
    ],
)
def test_a_bad_url_is_refused_with_its_cause(url, cause):
    with pytest.raises(SendyError, match=cause):
        checked_url(url, [])


@given(strategies.text("ax1.:-[]%@/\\ ü。"), strategies.sampled_from(["http://", "http://xn--", "http://[::", ""]))
def test_any_text_is_kept_or_refused_as_invalid(text, start):
    try:
        assert checked_url(start + text, []) == (start + text).strip()
    except SendyError as error:
        assert error.name == "invalid_request"
