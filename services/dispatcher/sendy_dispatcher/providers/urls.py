"""Reads SENDY_PROVIDERS."""

import math
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

DEFAULT_PORTS = {"smtp": 25, "smtp+starttls": 587, "smtps": 465, "ses": 0}
DEFAULT_CONCURRENCY = 50  # as many connections as Postfix allows one client


@dataclass(frozen=True)
class ProviderUrl:
    scheme: str
    host: str  # for SES, the region
    port: int
    username: str
    password: str = field(repr=False)
    concurrency: int
    rate: float  # messages a second, or 0 for no limit
    configuration_set: str

    @property
    def name(self) -> str:
        """Free of secrets, for timelines, logs and metrics."""
        return f"{self.scheme}://{self.host}" + (f":{self.port}" if self.port else "")


def parse_providers(urls: str) -> list[ProviderUrl]:
    providers = []
    for number, text in enumerate(urls.split(","), 1):
        try:
            providers.append(_parse(text.strip()))
        except _Problem as problem:
            raise ValueError(f"URL {number} {problem}") from None
        except ValueError:  # its text could quote a piece of the password
            problem_text = "has a port, `rate` or `concurrency` that is no number. Percent-encode a password"
            raise ValueError(f"URL {number} {problem_text}") from None
    return providers


class _Problem(Exception):
    pass


def _parse(text: str) -> ProviderUrl:
    url = urlsplit(text)
    if url.scheme not in DEFAULT_PORTS or not url.hostname:
        raise _Problem("must start with smtp://, smtp+starttls://, smtps:// or ses://, then a host or region")
    if url.path not in ("", "/") or url.fragment:
        raise _Problem("has a path or a `#`. Percent-encode a password")
    options = dict(parse_qsl(url.query))
    provider = ProviderUrl(
        scheme=url.scheme,
        host=url.hostname,
        port=url.port or DEFAULT_PORTS[url.scheme],
        username=unquote(url.username or ""),
        password=unquote(url.password or ""),
        concurrency=int(options.pop("concurrency", DEFAULT_CONCURRENCY)),
        rate=float(options.pop("rate", 0)),
        configuration_set=options.pop("configuration_set", "") if url.scheme == "ses" else "",
    )
    if options:
        raise _Problem("has an unknown option. Use `concurrency`, `rate` or, for SES, `configuration_set`")
    if provider.concurrency < 1 or not 0 <= provider.rate < math.inf:
        raise _Problem("needs a `concurrency` of 1 or more, and a `rate` of 0 or more")
    return provider
