from pydantic import Field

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
