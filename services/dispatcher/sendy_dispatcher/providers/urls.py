"""Reads SENDY_PROVIDERS."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, unquote, urlsplit

from sendy_common.runtime.settings import is_loopback
from sendy_dispatcher.kinds import Kind, kind_at, make_kind

DEFAULT_PORTS = {"smtp": 25, "smtp+starttls": 587, "smtps": 465, "ses": 0}
DEFAULT_CONCURRENCY = 50  # as many connections as Postfix allows one client

MICROSOFT_SCOPE = "https://outlook.office365.com/.default"

_OAUTH_OPTIONS = ("token_url", "client_id", "client_secret", "scope", "refresh_token")
_OPTIONS = (
    *("concurrency", "rate", "name", "kind", "webhook_key", "return_path", "default", "cleartext"),
    *("configuration_set", "replace_dkim", "broadcast_stream", "auth"),
)
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


@dataclass(frozen=True)
class OAuthClient:
    token_url: str
    id: str
    secret: str = field(repr=False)
    scope: str
    refresh_token: str = field(repr=False)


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
    replaces_dkim: bool
    broadcast_stream: str
    oauth: OAuthClient | None

    def make_kind(self) -> Kind:
        return make_kind(self.kind, self.webhook_key, self.configuration_set, self.broadcast_stream)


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
    if not options.keys() <= {*_OPTIONS, *_OAUTH_OPTIONS}:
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
        kind=options.get("kind", "").lower() or ("ses" if url.scheme == "ses" else kind_at(url.hostname)),
        webhook_key=options.get("webhook_key", ""),
        keeps_return_path=bool(_choice(options, "return_path", ("sender",))),
        is_default=_choice(options, "default", ("true", "false")) != "false",
        replaces_dkim=_choice(options, "replace_dkim", ("true", "false")) == "true",
        broadcast_stream=options.get("broadcast_stream", ""),
        oauth=_oauth(options, url.hostname),
    )
    if provider.oauth and (provider.scheme == "ses" or not provider.username or provider.password):
        raise _Problem("has `auth=xoauth2`, which needs an SMTP URL with the mailbox as its user, and no password")
    if provider.replaces_dkim and provider.scheme != "ses":
        raise _Problem("has `replace_dkim`, which is for ses:// URLs")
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
    if _choice(options, "cleartext", ("true", "false")) != "true":
        _refuse_cleartext(provider)
    return provider


def _oauth(options: dict[str, str], host: str) -> OAuthClient | None:
    if not _choice(options, "auth", ("xoauth2",)):
        if stray := [name for name in _OAUTH_OPTIONS if name in options]:
            raise _Problem(f"has `{stray[0]}`, which needs `auth=xoauth2`")
        return None
    if missing := [name for name in _OAUTH_OPTIONS[:3] if name not in options]:
        raise _Problem(f"has `auth=xoauth2`, which needs `{missing[0]}`")
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[!-~]*)?", options["token_url"], re.ASCII):
        raise _Problem("needs a `token_url` like https://login.example.com/token")
    refresh_token = options.get("refresh_token", "")
    # A refresh token has its scope already. Without one, Microsoft needs to be told.
    usual_scope = MICROSOFT_SCOPE if host.endswith((".office365.com", ".outlook.com")) and not refresh_token else ""
    scope = options.get("scope", usual_scope).replace("+", " ")
    return OAuthClient(options["token_url"], options["client_id"], options["client_secret"], scope, refresh_token)


def _refuse_cleartext(provider: ProviderUrl) -> None:
    way_out = "or add `cleartext=true` if the network is private"
    if provider.scheme == "smtp" and (provider.password or provider.oauth) and not is_loopback(provider.host):
        raise _Problem(f"would log in in the clear. Use smtp+starttls:// or smtps://, {way_out}")
    token_url = urlsplit(provider.oauth.token_url if provider.oauth else "")
    if token_url.scheme == "http" and not is_loopback(token_url.hostname or ""):
        raise _Problem(f"would send `client_secret` in the clear. Use an https:// `token_url`, {way_out}")


def _choice(options: dict[str, str], option: str, choices: tuple[str, ...]) -> str:
    value = options.get(option, "").lower()
    if value and value not in choices:
        raise _Problem(f"needs `{option}` to be {' or '.join(choices)}")
    return value
