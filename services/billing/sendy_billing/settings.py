from pydantic import Field

from sendy_common.runtime.settings import AdminKeySettings, DatabaseUrl, IntakeAddress, KafkaSettings, ServiceSettings


class Settings(ServiceSettings, AdminKeySettings, IntakeAddress, KafkaSettings):
    billing_database_url: DatabaseUrl = Field(description="Billing's own database.")
