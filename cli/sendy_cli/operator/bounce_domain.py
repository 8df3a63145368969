"""Checks the SPF record of the bounce domain, which is the one that receivers look up for mail with its address."""

from sendy_common.runtime.settings import HostPort
from sendy_dispatcher.providers.check import Result
from sendy_dispatcher.providers.settings import ProviderSettings
from sendy_intake.domains import spf
from sendy_intake.domains.flaws import Flaw
from sendy_intake.domains.resolver import NoAnswer, Resolver


class Settings(ProviderSettings):
    dns_server: HostPort | None = None
    spf_include: str | None = None


async def check(settings: Settings) -> list[Result]:
    """Nothing, if no receiver would see that domain."""
    domain, urls = settings.bounce_domain, settings.provider_urls
    if not domain or not any(url.make_kind().keeps_return_address and not url.keeps_return_path for url in urls):
        return []
    try:
        await spf.check(Resolver(settings.dns_server), domain, settings.spf_include)
    except Flaw as flaw:
        ok, detail = False, f"{flaw} Receivers check SPF at SENDY_BOUNCE_DOMAIN, so it must cover your relay."
    except NoAnswer:
        ok, detail = False, "DNS did not answer, so its SPF record could not be checked."
    else:
        ok, detail = True, "It has an SPF record."
    return [Result(domain, "bounce domain", ok, detail)]
