from typing import Self

from pydantic import Field, model_validator

from sendy_common.runtime.settings import HostPort, IntakeAddress, PublicTlsSettings, ServiceSettings, SmtpSettings


class Settings(ServiceSettings, IntakeAddress, PublicTlsSettings, SmtpSettings):
    smtp_listen: HostPort = Field("127.0.0.1:2525", description="The submission port, with STARTTLS.")
    smtps_listen: HostPort | None = Field(None, description="The submission port with implicit TLS.")
    smtp_allow_cleartext: bool = Field(False, description="Allow AUTH without TLS.")
    smtp_proxy_protocol: bool = Field(False, description="Require a PROXY header on `SENDY_SMTP_LISTEN`.")

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        if not self.tls_cert and self.smtps_listen:
            raise ValueError("SENDY_SMTPS_LISTEN needs SENDY_TLS_CERT and SENDY_TLS_KEY")
        if not self.tls_cert and not self.smtp_allow_cleartext:
            raise ValueError("set SENDY_TLS_CERT and SENDY_TLS_KEY, or else SENDY_SMTP_ALLOW_CLEARTEXT=true")
        return self
