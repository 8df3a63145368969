"""Keeps a service from running under a SENDY_SECRET_KEY that does not open what is stored."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from sendy_common.chores import RETRY_SECONDS
from sendy_common.errors import SendyError
from sendy_common.process import Process
from sendy_common.sealing import Sealer, require_key_opens


async def check_secret_key(
    process: Process, cipher: Sealer, sample: Callable[[], Awaitable[Sequence[bytes]]], what: str
) -> None:
    """If the database is away, the service starts, and the key is checked when it is back."""

    async def checked() -> bool:
        try:
            samples = await sample()
        except SendyError:
            return False
        require_key_opens(cipher, samples, what)
        return True

    async def check_later() -> None:
        while not await checked():
            await asyncio.sleep(RETRY_SECONDS)

    if not await checked():
        process.background(check_later())
