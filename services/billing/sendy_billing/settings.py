from pydantic import Field

from sendy_common.runtime.settings import (
    AdminKeySettings,
    DatabaseUrl,
    IntakeAddress,
    KafkaSettings,
    Seconds,
    ServiceSettings,
)


class Settings(ServiceSettings, AdminKeySettings, IntakeAddress, KafkaSettings):
    billing_database_url: DatabaseUrl = Field(description="Billing's own database.")
    reconcile_seconds: Seconds = Field(
        20, description="How often billing asks intake for jobs that Kafka has not told of."
    )
