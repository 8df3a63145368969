"""Tries every provider without sending, for `sendy providers check`."""

import asyncio
from typing import NamedTuple

from sendy_dispatcher.providers.base import CheckFailed
from sendy_dispatcher.providers.settings import ProviderSettings, make_provider
from sendy_dispatcher.providers.urls import ProviderUrl


class Result(NamedTuple):
    name: str
    kind: str
    ok: bool
    detail: str


async def check_all(settings: ProviderSettings) -> list[Result]:
    return await asyncio.gather(*(_check(url, settings) for url in settings.provider_urls))


async def _check(url: ProviderUrl, settings: ProviderSettings) -> Result:
    provider = make_provider(url, settings)
    try:
        return Result(url.name, url.kind, True, await provider.check())
    except CheckFailed as error:
        return Result(url.name, url.kind, False, str(error))
    finally:
        await provider.close()
