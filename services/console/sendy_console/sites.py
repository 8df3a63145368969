"""The two sites: their pages, and the keys that open them."""

from sendy.common.v1.types_pb2 import PageRequest
from sendy_common.errors import SendyError
from sendy_common.rpc.auth import KeyCache
from sendy_common.rpc.serving import as_refusal
from sendy_console.backend import Backend, call_with_key
from sendy_console.live.feed import Feed
from sendy_console.pages import (
    account_domains,
    account_settings,
    accounts,
    api_keys,
    blocks,
    credits,
    dashboard,
    domains,
    erasure,
    jobs,
    overview,
    providers,
    streams,
    suppressions,
    templates,
    usage,
    webhooks,
)
from sendy_console.web.context import Identity, Site


def account_site(backend: Backend) -> Site:
    keys = KeyCache.through(backend.identity)

    async def identify(key: str) -> Identity:
        try:
            owner = await keys.owner(key)
        except Exception as error:
            raise as_refusal(error) from None
        if owner.scope == "send":
            raise SendyError("permission_denied", "This key can only send. Use one of scope `full` or `read`.")
        return Identity(owner.account_name, owner.scope, owner.key_id, owner.account_id)

    modules = (overview, jobs, templates, streams, suppressions, domains, credits, api_keys, webhooks)
    pages = [page for module in modules for page in module.PAGES]
    return Site(for_operator=False, base="", cookie="sendy_account", pages=pages, identify=identify)


def operator_site(backend: Backend, feed: Feed) -> Site:
    async def identify(key: str) -> Identity:
        await call_with_key(key, backend.accounts.ListAccounts, PageRequest(limit=1))
        return Identity("Operator")

    pages = [
        dashboard.page(feed),
        *accounts.PAGES,
        *account_domains.PAGES,
        *api_keys.OPERATOR_PAGES,
        *credits.OPERATOR_PAGES,
        *account_settings.PAGES,
        *jobs.OPERATOR_PAGES,
        *providers.PAGES,
        *blocks.PAGES,
        *erasure.PAGES,
        *usage.PAGES,
    ]
    return Site(for_operator=True, base="/console", cookie="sendy_operator", pages=pages, identify=identify)
