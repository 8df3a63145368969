"""Makes the jobs that waited for a provider, or for suppression, due once it is back."""

from typing import Protocol

from sendy_dispatcher.leases import Leases


class Awaited(Protocol):
    @property
    def name(self) -> str: ...

    async def has_come_back(self) -> bool:
        """Since it was last asked. It may probe to find out."""


class ReturnWatch:
    def __init__(self, awaited: Awaited, leases: Leases) -> None:
        self._awaited = awaited
        self._leases = leases
        # A restart is how the operator mends a password, and the process that saw the trouble is gone.
        self._owed = True

    async def run_once(self) -> bool:
        self._owed = self._owed or await self._awaited.has_come_back()
        if self._owed:
            self._owed = await self._leases.resume(self._awaited.name)
        return self._owed
