from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from sendy_common.runtime.settings import (
    HostPort,
    IntakeAddress,
    KafkaSettings,
    PublicTlsSettings,
    PublicUrlSettings,
    SecretKeySettings,
    ServiceSettings,
    SuppressionAddress,
)
from sendy_dispatcher.feedback.sns import parse_topics
from sendy_dispatcher.providers.settings import ProviderSettings


def _check_topics(arns: str) -> str:
    parse_topics(arns)
    return arns


class Settings(
    ServiceSettings,
    SecretKeySettings,
    IntakeAddress,
    SuppressionAddress,
    KafkaSettings,
    ProviderSettings,
    PublicTlsSettings,
    PublicUrlSettings,
):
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
