"""The services behind the pages."""

from contextvars import ContextVar
from typing import TypeVar

import grpc

from sendy.billing.v1 import credits_pb2_grpc
from sendy.intake.v1 import (
    admin_pb2_grpc,
    api_keys_pb2_grpc,
    audit_log_pb2_grpc,
    content_pb2_grpc,
    domains_pb2_grpc,
    emails_pb2_grpc,
    internal_pb2_grpc,
    internal_people_pb2_grpc,
    job_actions_pb2_grpc,
    jobs_pb2_grpc,
    key_history_pb2_grpc,
    people_pb2_grpc,
    providers_pb2_grpc,
    stats_pb2_grpc,
    streams_pb2_grpc,
    templates_pb2_grpc,
)
from sendy.suppression.v1 import internal_pb2_grpc as checks_pb2_grpc
from sendy.suppression.v1 import suppressions_pb2_grpc
from sendy.webhooks.v1 import webhooks_pb2_grpc
from sendy_common.errors import from_rpc
from sendy_common.rpc.audit_entries import CLIENT_HEADER
from sendy_common.rpc.process import Process
from sendy_console.settings import Settings

Sent = TypeVar("Sent")
Reply = TypeVar("Reply")

# The address of the browser whose request is in hand, for the audit log.
client: ContextVar[str] = ContextVar("client", default="")


class Backend:
    def __init__(self, process: Process, settings: Settings) -> None:
        intake, billing = process.channel(settings.intake_address), process.channel(settings.billing_address)
        suppression = process.channel(settings.suppression_address)
        self.identity = internal_pb2_grpc.IdentityServiceStub(intake)
        self.sign_ins = internal_people_pb2_grpc.SignInServiceStub(intake)
        self.lineage = key_history_pb2_grpc.KeyLineageServiceStub(intake)
        self.checks = checks_pb2_grpc.CheckServiceStub(suppression)

        # With an account's key.
        self.jobs = jobs_pb2_grpc.JobServiceStub(intake)
        self.job_actions = job_actions_pb2_grpc.JobActionServiceStub(intake)
        self.emails = emails_pb2_grpc.EmailServiceStub(intake)
        self.content = content_pb2_grpc.ContentServiceStub(intake)
        self.streams = streams_pb2_grpc.StreamServiceStub(intake)
        self.templates = templates_pb2_grpc.TemplateServiceStub(intake)
        self.domains = domains_pb2_grpc.DomainServiceStub(intake)
        self.own_shares = domains_pb2_grpc.DomainShareServiceStub(intake)
        self.keys = api_keys_pb2_grpc.ApiKeyServiceStub(intake)
        self.revoked_keys = key_history_pb2_grpc.RevokedKeyServiceStub(intake)
        self.members = people_pb2_grpc.MemberServiceStub(intake)
        self.audit_log = audit_log_pb2_grpc.AuditLogServiceStub(intake)
        self.stats = stats_pb2_grpc.StatsServiceStub(intake)
        self.credits = credits_pb2_grpc.CreditServiceStub(billing)
        self.suppressions = suppressions_pb2_grpc.SuppressionServiceStub(suppression)
        self.webhooks = webhooks_pb2_grpc.WebhookServiceStub(process.channel(settings.webhooks_address))

        # With the admin key.
        self.accounts = admin_pb2_grpc.AccountAdminServiceStub(intake)
        self.all_jobs = admin_pb2_grpc.JobAdminServiceStub(intake)
        self.all_job_actions = job_actions_pb2_grpc.JobActionAdminServiceStub(intake)
        self.all_revoked_keys = key_history_pb2_grpc.RevokedKeyAdminServiceStub(intake)
        self.all_domains = admin_pb2_grpc.DomainAdminServiceStub(intake)
        self.domain_upkeep = domains_pb2_grpc.DomainUpkeepServiceStub(intake)
        self.shares = domains_pb2_grpc.DomainShareAdminServiceStub(intake)
        self.all_members = people_pb2_grpc.MemberAdminServiceStub(intake)
        self.operators = people_pb2_grpc.OperatorServiceStub(intake)
        self.whole_audit_log = audit_log_pb2_grpc.AuditLogAdminServiceStub(intake)
        self.all_stats = stats_pb2_grpc.StatsAdminServiceStub(intake)
        self.providers = providers_pb2_grpc.ProviderAdminServiceStub(intake)
        self.grants = credits_pb2_grpc.CreditAdminServiceStub(billing)
        self.blocks = suppressions_pb2_grpc.BlockAdminServiceStub(suppression)


async def call_with_key(
    key: str, method: "grpc.aio.UnaryUnaryMultiCallable[Sent, Reply]", request: Sent, *metadata: tuple[str, str]
) -> Reply:
    """Calls a method as the holder of the key. A refusal is raised as a `SendyError`."""
    return await call_as_console(method, request, ("authorization", f"Bearer {key}"), *metadata)


async def call_as_console(
    method: "grpc.aio.UnaryUnaryMultiCallable[Sent, Reply]", request: Sent, *metadata: tuple[str, str]
) -> Reply:
    """With the service token, unless `metadata` has a key. A refusal is raised as a `SendyError`."""
    try:
        return await method(request, metadata=((CLIENT_HEADER, client.get()), *metadata))
    except grpc.aio.AioRpcError as error:
        raise from_rpc(error) from None
