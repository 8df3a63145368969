from typing import Annotated

from pydantic import BeforeValidator, Field, IPvAnyNetwork
from pydantic_settings import NoDecode

from sendy_common.runtime.settings import (
    DatabaseUrl,
    Days,
    HostPort,
    IntakeAddress,
    KafkaSettings,
    OldAdminKeySettings,
    Seconds,
    Secret,
    SecretKeySettings,
    ServiceSettings,
)

Networks = Annotated[list[IPvAnyNetwork], NoDecode, BeforeValidator(lambda text: text.replace(",", " ").split())]


class Settings(ServiceSettings, OldAdminKeySettings, SecretKeySettings, IntakeAddress, KafkaSettings):
    admin_key: Secret | None = Field(
        None, description="The operator's key. Without it, `sendy set-aside` is refused here."
    )
    webhooks_database_url: DatabaseUrl = Field(description="The webhook service's own database.")
    webhook_allow_networks: Networks = Field(
        [],
        validate_default=False,
        description="Private ranges that webhooks may reach, comma-separated, such as `10.2.0.0/16`.",
    )
    webhook_timeout_seconds: Seconds = Field(15, description="How long one post may take, from look-up to reply.")
    webhook_retry_scale: float = Field(
        1, gt=0, le=10, description="Multiplies the retry delays and the time until a failing endpoint is turned off."
    )
    webhook_retention_days: Days = Field(7, description="How long webhook deliveries stay in the log.")
    dns_server: HostPort | None = Field(None, description="Resolves endpoints' names, in place of the system's.")
