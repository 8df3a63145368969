"""Reads SENDY_PROVIDERS."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, unquote, urlsplit

from sendy_dispatcher.kinds import Kind, make_kind

DEFAULT_PORTS = {"smtp": 25, "smtp+starttls": 587, "smtps": 465, "ses": 0}
DEFAULT_CONCURRENCY = 50  # as many connections as Postfix allows one client

_OPTIONS = ("concurrency", "rate", "name", "kind", "webhook_key", "return_path", "default", "configuration_set")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


@dataclass(frozen=True)
class ProviderUrl:
    name: str  # free of secrets, for routes, timelines, logs and metrics
    scheme: str
    host: str  # for SES, the region
    port: int
    username: str
    password: str = field(repr=False)
    concurrency: int
    rate: float  # messages a second, or 0 for no limit
    configuration_set: str
    kind: str  # empty for a plain relay
    webhook_key: str = field(repr=False)
    keeps_return_path: bool
    is_default: bool

    def make_kind(self) -> Kind:
        return make_kind(self.kind, self.webhook_key, self.configuration_set)


def parse_providers(urls: str) -> list[ProviderUrl]:
    providers = []
    uses: Counter[str] = Counter()
    for number, text in enumerate(urls.split(","), 1):
        try:
            provider = _parse(text.strip())
        except _Problem as problem:
            raise ValueError(f"URL {number} {problem}") from None
        except ValueError:  # its text could quote a piece of the password
            problem_text = "has a port, `rate` or `concurrency` that is no number. Percent-encode a password"
            raise ValueError(f"URL {number} {problem_text}") from None
        uses[provider.name] += 1
        if uses[provider.name] > 1:
            if _NAME.fullmatch(provider.name):
                raise ValueError(f"URL {number} has the same `name` as an earlier one")
            provider = replace(provider, name=f"{provider.name}#{uses[provider.name]}")  # two logins at one relay
        providers.append(provider)
    if not any(provider.is_default for provider in providers):
        raise ValueError("needs a URL without `default=false`, for the accounts that name no provider")
    return providers


class _Problem(Exception):
    pass


def _parse(text: str) -> ProviderUrl:
    url = urlsplit(text)
    if url.scheme not in DEFAULT_PORTS or not url.hostname:
        raise _Problem("must start with smtp://, smtp+starttls://, smtps:// or ses://, then a host or region")
    if url.path not in ("", "/") or url.fragment:
        raise _Problem("has a path or a `#`. Percent-encode a password")
    # A plus sign is not a space here: SendGrid's key is base64, and is pasted as it is.
    options = dict(parse_qsl(url.query.replace("+", "%2B")))
    if not options.keys() <= set(_OPTIONS):
        raise _Problem(f"has an unknown option. Use {', '.join(f'`{option}`' for option in _OPTIONS)}")
    port = url.port or DEFAULT_PORTS[url.scheme]
    provider = ProviderUrl(
        name=options.get("name") or f"{url.scheme}://{url.hostname}" + (f":{port}" if port else ""),
        scheme=url.scheme,
        host=url.hostname,
        port=port,
        username=unquote(url.username or ""),
        password=unquote(url.password or ""),
        concurrency=int(options.get("concurrency", DEFAULT_CONCURRENCY)),
        rate=float(options.get("rate", 0)),
        configuration_set=options.get("configuration_set", ""),
        kind=options.get("kind", "").lower() or ("ses" if url.scheme == "ses" else ""),
        webhook_key=options.get("webhook_key", ""),
        keeps_return_path=bool(_choice(options, "return_path", ("sender",))),
        is_default=_choice(options, "default", ("true", "false")) != "false",
    )
    if provider.concurrency < 1 or not 0 <= provider.rate < math.inf:
        raise _Problem("needs a `concurrency` of 1 or more, and a `rate` of 0 or more")
    if "name" in options and (not _NAME.fullmatch(provider.name) or provider.name == "simulator"):
        raise _Problem("needs a `name` of up to 64 letters, digits, dots, hyphens and underscores, but not `simulator`")
    if provider.scheme == "ses" and provider.kind != "ses":
        raise _Problem("has a `kind`, which is for SMTP URLs")
    try:
        provider.make_kind()
    except ValueError as error:
        raise _Problem(str(error)) from None
    return provider


def _choice(options: dict[str, str], option: str, choices: tuple[str, ...]) -> str:
    value = options.get(option, "").lower()
    if value and value not in choices:
        raise _Problem(f"needs `{option}` to be {' or '.join(choices)}")
    return value
