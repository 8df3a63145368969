from typing import Annotated

from pydantic import Field

from sendy_common.runtime.settings import (
    AdminKeySettings,
    DatabaseUrl,
    Days,
    HostPort,
    KafkaSettings,
    PublicUrlSettings,
    RetrySettings,
    Seconds,
    SecretKeySettings,
    ServiceSettings,
    SuppressionAddress,
)

Fraction = Annotated[float, Field(gt=0, lt=1)]


class Settings(
    ServiceSettings,
    AdminKeySettings,
    SecretKeySettings,
    SuppressionAddress,
    KafkaSettings,
    RetrySettings,
    PublicUrlSettings,
):
    intake_database_url: DatabaseUrl = Field(description="Intake's own database.")
    max_attempts: int = Field(12, ge=1, description="Attempts that a job gets.")
    lease_seconds: Seconds = Field(60, description="How long a dispatcher may be silent about a job.")
    body_retention_days: Days = Field(7, description="How long a body is kept after its last job ends.")
    event_retention_days: Days = Field(90, description="How long a timeline is kept after its last change.")
    audit_retention_days: Days = Field(400, description="How long the audit log keeps an entry.")
    prune_seconds: Seconds = Field(600, description="How often what is past its retention is deleted.")
    dns_server: HostPort | None = Field(None, description="The resolver for domain checks, not the system's.")
    domain_recheck_seconds: Seconds = Field(3600, description="How often a verified domain is rechecked.")
    spf_include: str | None = Field(
        None, description="The domain that SPF records must include for your provider, such as `amazonses.com`."
    )
    pause_at_bounce_rate: Fraction | None = Field(
        None, description="Pause an account when more than this fraction of its recent jobs bounce, such as `0.1`."
    )
    pause_at_complaint_rate: Fraction | None = Field(
        None, description="Pause an account when more than this fraction of them draw a complaint, such as `0.005`."
    )
