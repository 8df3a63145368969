"""Tells intake which providers this dispatcher has and how they are, and checks the secret key on the way."""

import math
import time
from collections.abc import Sequence

from sendy.intake.v1 import providers_pb2 as pb
from sendy.intake.v1.providers_pb2_grpc import ProviderReportServiceStub
from sendy_common.fields import timestamp
from sendy_dispatcher.keys import Keys
from sendy_dispatcher.providers.outlet import Outlet

REPORT_SECONDS = 10  # even with no news. Intake takes a dispatcher for gone when it has missed three.


class StatusReporter:
    def __init__(
        self, intake: ProviderReportServiceStub, dispatcher_name: str, outlets: Sequence[Outlet], keys: Keys
    ) -> None:
        self._intake = intake
        self._dispatcher_name = dispatcher_name
        self._outlets = outlets
        self._keys = keys
        self._told: list[pb.Provider] = []
        self._told_at = -math.inf

    async def report_if_due(self) -> None:
        providers = [_describe(outlet) for outlet in self._outlets]
        if providers == self._told and time.monotonic() - self._told_at < REPORT_SECONDS:
            return
        request = pb.ReportProvidersRequest(
            dispatcher=self._dispatcher_name, providers=providers, wants_sample_keys=not self._keys.secret_is_proven
        )
        answer = await self._intake.ReportProviders(request, wait_for_ready=True)
        self._told, self._told_at = providers, time.monotonic()
        self._keys.try_secret_on(answer.sample_keys)


def _describe(outlet: Outlet) -> pb.Provider:
    return pb.Provider(
        name=outlet.url.name,
        kind=outlet.url.kind,
        default=outlet.url.is_default,
        gets_dkim_keys=outlet.url.scheme == "ses",
        state=outlet.state,
        last_error=outlet.last_error,
        last_error_at=timestamp(outlet.last_error_at),
    )
