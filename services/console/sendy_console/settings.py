import ipaddress
from contextlib import suppress
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from sendy_common.runtime.settings import (
    BillingAddress,
    HostPort,
    IntakeAddress,
    KafkaSettings,
    SecretKeySettings,
    ServiceSettings,
    SuppressionAddress,
    WebhooksAddress,
)


def _check_issuer(url: str) -> str:
    """The client secret and people's tokens must not cross a network in the clear."""
    parts = urlsplit(url)
    is_loopback = parts.hostname == "localhost"
    with suppress(ValueError):
        is_loopback = ipaddress.ip_address(parts.hostname or "").is_loopback
    if not parts.hostname or parts.scheme not in (("https", "http") if is_loopback else ("https",)):
        raise ValueError("must look like https://login.example.com. Only loopback may be plain http")
    return url.removesuffix("/.well-known/openid-configuration")


class Settings(
    ServiceSettings,
    SecretKeySettings,
    IntakeAddress,
    BillingAddress,
    SuppressionAddress,
    WebhooksAddress,
    KafkaSettings,
):
    console_listen: HostPort = Field("127.0.0.1:8090", description="Where Envoy finds the accounts' pages.")
    console_admin_listen: HostPort = Field("127.0.0.1:8091", description="Where Envoy finds the operator's pages.")
    console_session_seconds: int = Field(43200, ge=1, description="How long a sign-in to the console lasts.")
    oidc_issuer: Annotated[str, AfterValidator(_check_issuer)] | None = Field(
        None, description="The URL of an OpenID Connect provider. Turns on single sign-on."
    )
    oidc_client_id: str | None = Field(None, description="Sendy's client id at that provider.")
    oidc_client_secret: SecretStr | None = Field(None, description="That client's secret.")

    @model_validator(mode="after")
    def _check_single_sign_on(self) -> Self:
        self.require_together("oidc_issuer", "oidc_client_id", "oidc_client_secret")
        return self
