"""The settings that providers need, and the provider that each URL stands for."""

import ssl
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr

from sendy_common.errors import SendyError
from sendy_common.fields.addresses import parse_domain
from sendy_common.runtime.settings import CaFile, RetrySettings, Seconds, SmtpSettings
from sendy_dispatcher.providers.base import Provider
from sendy_dispatcher.providers.oauth import Tokens
from sendy_dispatcher.providers.smtp import SmtpRelay
from sendy_dispatcher.providers.urls import ProviderUrl, parse_providers

# How many first retry delays pass before SES is asked again about a domain that it has not verified.
SES_RECHECK_DELAYS = 12


def _check_providers(urls: SecretStr) -> SecretStr:
    parse_providers(urls.get_secret_value())
    return urls


def _check_domain(name: str) -> str:
    try:
        return parse_domain("", name)
    except SendyError:
        raise ValueError("must be a domain name, such as bounces.example.com") from None


class ProviderSettings(RetrySettings, SmtpSettings):
    providers: Annotated[SecretStr, AfterValidator(_check_providers)] = Field(
        description="Provider URLs in order of preference, between commas."
    )
    provider_ca: CaFile | None = Field(None, description="CA file for SMTP relays, in place of the system's.")
    provider_timeout_seconds: Seconds = Field(
        600,  # RFC 5321 4.5.3.2.6: giving up sooner delivers a slow relay's mail twice
        description="How long a provider may take over a message.",
    )
    bounce_domain: Annotated[str, AfterValidator(_check_domain)] | None = Field(
        None, description="The domain of return addresses. Its MX must reach the bounce port."
    )

    @property
    def provider_urls(self) -> list[ProviderUrl]:
        return parse_providers(self.providers.get_secret_value())

    @property
    def greeting_name(self) -> str:
        """Unless it is set, the bounce domain, which is in DNS where a machine's own name may not be."""
        return self.hostname if "hostname" in self.model_fields_set else self.bounce_domain or self.hostname


def make_provider(url: ProviderUrl, settings: ProviderSettings) -> Provider:
    if url.scheme == "ses":
        from sendy_dispatcher.providers.ses import Ses  # boto3 takes 30 MB, so only when it is used

        return Ses(url, settings.provider_timeout_seconds, SES_RECHECK_DELAYS * settings.retry_base_seconds)
    tls = ssl.create_default_context(cafile=settings.provider_ca)
    tokens = None
    if url.oauth:
        token_tls = ssl.create_default_context(cafile=settings.provider_ca)
        token_tls.load_default_certs()  # a relay with a private CA may still take a public service's tokens
        tokens = Tokens(url.oauth, token_tls)
    return SmtpRelay(url, settings.greeting_name, tls, settings.provider_timeout_seconds, tokens)
