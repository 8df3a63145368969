from pydantic import Field

from sendy_common.runtime.settings import AdminKeySettings, DatabaseUrl, IntakeAddress, ServiceSettings


class Settings(ServiceSettings, AdminKeySettings, IntakeAddress):
    suppression_database_url: DatabaseUrl = Field(description="Suppression's own database.")
