"""The services behind the pages."""

from typing import TypeVar

import grpc

from sendy.billing.v1 import credits_pb2_grpc
from sendy.intake.v1 import (
    admin_pb2_grpc,
    api_keys_pb2_grpc,
    domains_pb2_grpc,
    emails_pb2_grpc,
    internal_pb2_grpc,
    jobs_pb2_grpc,
)
from sendy.suppression.v1 import suppressions_pb2_grpc
from sendy.webhooks.v1 import webhooks_pb2_grpc
from sendy_common.errors import from_rpc
from sendy_common.process import Process
from sendy_console.settings import Settings

Question = TypeVar("Question")
Answer = TypeVar("Answer")


class Backend:
    def __init__(self, process: Process, settings: Settings) -> None:
        intake, billing = process.channel(settings.intake_address), process.channel(settings.billing_address)
        self.identity = internal_pb2_grpc.IdentityServiceStub(intake)
        self.jobs = jobs_pb2_grpc.JobServiceStub(intake)
        self.emails = emails_pb2_grpc.EmailServiceStub(intake)
        self.domains = domains_pb2_grpc.DomainServiceStub(intake)
        self.keys = api_keys_pb2_grpc.ApiKeyServiceStub(intake)
        self.accounts = admin_pb2_grpc.AccountAdminServiceStub(intake)
        self.all_jobs = admin_pb2_grpc.JobAdminServiceStub(intake)
        self.credits = credits_pb2_grpc.CreditServiceStub(billing)
        self.grants = credits_pb2_grpc.CreditAdminServiceStub(billing)
        self.suppressions = suppressions_pb2_grpc.SuppressionServiceStub(process.channel(settings.suppression_address))
        self.webhooks = webhooks_pb2_grpc.WebhookServiceStub(process.channel(settings.webhooks_address))


async def ask(key: str, method: "grpc.aio.UnaryUnaryMultiCallable[Question, Answer]", request: Question) -> Answer:
    """Calls a method as the holder of the key. A refusal is raised as a `SendyError`."""
    try:
        return await method(request, metadata=(("authorization", f"Bearer {key}"),))
    except grpc.aio.AioRpcError as error:
        raise from_rpc(error) from None
