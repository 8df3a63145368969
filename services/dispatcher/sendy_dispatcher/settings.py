from typing import Annotated, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from sendy_common.addresses import parse_domain
from sendy_common.errors import SendyError
from sendy_common.settings import (
    CaFile,
    HostPort,
    IntakeAddress,
    KafkaSettings,
    PublicTlsSettings,
    RetrySettings,
    Seconds,
    SecretKeySettings,
    ServiceSettings,
    SmtpSettings,
    SuppressionAddress,
)
from sendy_dispatcher.feedback.sns import parse_topics
from sendy_dispatcher.providers.urls import parse_providers


def _check_providers(urls: SecretStr) -> SecretStr:
    parse_providers(urls.get_secret_value())
    return urls


def _check_topics(arns: str) -> str:
    parse_topics(arns)
    return arns


def _check_domain(name: str) -> str:
    try:
        return parse_domain("", name)
    except SendyError:
        raise ValueError("must be a domain name, such as bounces.example.com") from None


class Settings(
    ServiceSettings,
    SecretKeySettings,
    IntakeAddress,
    SuppressionAddress,
    KafkaSettings,
    RetrySettings,
    SmtpSettings,
    PublicTlsSettings,
):
    providers: Annotated[SecretStr, AfterValidator(_check_providers)] = Field(
        description="Provider URLs in order of preference, between commas."
    )
    provider_ca: CaFile | None = Field(None, description="CA file for SMTP relays, in place of the system's.")
    provider_timeout_seconds: Seconds = Field(120, description="How long a provider may take over a message.")
    bounce_domain: Annotated[str, AfterValidator(_check_domain)] | None = Field(
        None, description="The domain of return addresses. Its MX must reach the bounce port."
    )
    bounce_listen: HostPort | None = Field(None, description="The port for bounce mail and complaint reports.")
    sns_topics: Annotated[str, AfterValidator(_check_topics)] | None = Field(
        None, description="ARNs of the SNS topics that may post SES events, between commas."
    )
    sns_endpoint_url: str | None = Field(None, description="Reach SNS here, such as through a private link.")

    @model_validator(mode="after")
    def _check_bounces(self) -> Self:
        if self.bounce_listen and not self.bounce_domain:
            raise ValueError("SENDY_BOUNCE_LISTEN needs SENDY_BOUNCE_DOMAIN")
        return self
