from typing import Annotated

from pydantic import Field

from sendy_common.runtime.settings import (
    AdminKeySettings,
    BillingAddress,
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

Share = Annotated[float, Field(gt=0, lt=1)]


class Settings(
    ServiceSettings,
    AdminKeySettings,
    SecretKeySettings,
    BillingAddress,
    SuppressionAddress,
    KafkaSettings,
    RetrySettings,
    PublicUrlSettings,
):
    intake_database_url: DatabaseUrl = Field(description="Intake's own database.")
    max_attempts: int = Field(12, ge=1, description="Attempts that a job gets.")
    lease_seconds: Seconds = Field(60, description="How long a dispatcher may be silent about a job.")
    claim_seconds: Seconds = Field(30, description="How long a half-done submission waits for a retry.")
    reconcile_seconds: Seconds = Field(20, description="How often holds are settled without Kafka.")
    body_retention_days: Days = Field(7, description="How long a body is kept after its last job ends.")
    event_retention_days: Days = Field(90, description="How long a timeline is kept after its last change.")
    prune_seconds: Seconds = Field(600, description="How often what is past its retention is deleted.")
    dns_server: HostPort | None = Field(None, description="The resolver for domain checks, not the system's.")
    domain_recheck_seconds: Seconds = Field(3600, description="How often a verified domain is rechecked.")
    spf_include: str | None = Field(
        None, description="The domain that SPF records must include for your provider, such as `amazonses.com`."
    )
    pause_at_bounce_rate: Share | None = Field(
        None, description="Pause an account when more than this share of its recent jobs bounce, such as `0.1`."
    )
    pause_at_complaint_rate: Share | None = Field(
        None, description="Pause an account when more than this share of them draw a complaint, such as `0.005`."
    )
