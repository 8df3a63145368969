"""Where a webhook may go. Accounts choose the URLs, so they must not lead into the operator's network."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import dns.exception
import dns.name
import httpx

from sendy_common.errors import bad_field, invalid
from sendy_common.fields import one_line, quoted

Address = IPv4Address | IPv6Address
Networks = Sequence[IPv4Network | IPv6Network]

MAX_URL_LENGTH = 2000
NOT_PUBLIC = "is not a public address. Use one, or ask the operator to add it to SENDY_WEBHOOK_ALLOW_NETWORKS."

_NAT64 = IPv6Network("64:ff9b::/96")  # RFC 6052
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Not the internet, though some or all Python versions call them global. The last is Azure's host agent.
_SPECIAL = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "3fff::/20", "168.63.129.16/32")))


def may_reach(address: Address, allowed: Networks) -> bool:
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return any(address in network for network in allowed) or _is_public(address)


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return _is_public(IPv4Address(address.packed[-4:]))
        if address.sixtofour:
            return _is_public(address.sixtofour)
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in network for network in _SPECIAL)


def fixed_addresses(host: str) -> list[Address]:
    """The addresses of a host that needs no look-up: a literal one, or localhost (RFC 6761 section 6.3)."""
    if host.rstrip(".").rpartition(".")[2] == "localhost":
        return [IPv4Address("127.0.0.1"), IPv6Address("::1")]
    try:
        return [ip_address(host)]
    except ValueError:
        return []


def checked_url(text: str, allowed: Networks) -> str:
    """Refuses what can be seen to be wrong without a look-up. A name is judged at each attempt."""
    text = one_line("url", text.strip(), MAX_URL_LENGTH, required=True)
    malformed = bad_field("url", f"must look like https://example.com/hooks, not {quoted(text)}.")
    try:
        url = httpx.URL(text)
        host = url.raw_host.decode()
        dns.name.from_text(host)
    except (httpx.InvalidURL, UnicodeError, dns.exception.DNSException):
        raise malformed from None
    if url.userinfo:
        raise bad_field("url", "cannot hold a user name or password. Check each post's signature instead.")
    if url.scheme not in ("http", "https") or not host or not (url.port is None or 0 < url.port < 65536):
        raise malformed
    if addresses := fixed_addresses(host):
        if not any(may_reach(address, allowed) for address in addresses):
            raise invalid(f"The host of `url`, {quoted(host)}, {NOT_PUBLIC}")
    elif "%" in host or not host.rstrip(".").rpartition(".")[2][:1].isalpha():
        raise malformed  # such as 2130706433 or 0x7f.1, which some programs read as addresses
    return text
