"""The two sites: their pages, and what the scope `support` may do on them."""

from sendy_console.live.feed import Feed
from sendy_console.pages import (
    account_domains,
    account_settings,
    accounts,
    api_keys,
    audit_log,
    blocks,
    credits,
    dashboard,
    domains,
    erasure,
    jobs,
    members,
    operators,
    overview,
    providers,
    streams,
    suppressions,
    templates,
    usage,
    webhooks,
)
from sendy_console.web.context import Site

# Each page's actions that the scope `support` is offered. The API has the last word.
FOR_SUPPORT = {"/jobs/{id}": ("cancel", "cancel_one", "resend"), "/suppressions": ("add", "remove")}


def account_site(has_sso: bool) -> Site:
    modules = (overview, jobs, templates, streams, suppressions, domains, credits, api_keys, webhooks)
    pages = [page for module in (*modules, members, audit_log) for page in module.PAGES]
    return Site(
        for_operator=False, base="", cookie="sendy_account", pages=pages, has_sso=has_sso, for_support=FOR_SUPPORT
    )


def operator_site(has_sso: bool, feed: Feed) -> Site:
    pages = [
        dashboard.page(feed),
        *accounts.PAGES,
        *account_domains.PAGES,
        *api_keys.OPERATOR_PAGES,
        *members.OPERATOR_PAGES,
        *credits.OPERATOR_PAGES,
        *account_settings.PAGES,
        *jobs.OPERATOR_PAGES,
        *providers.PAGES,
        *blocks.PAGES,
        *erasure.PAGES,
        *usage.PAGES,
        *operators.PAGES,
        *audit_log.PAGES,
    ]
    return Site(for_operator=True, base="/console", cookie="sendy_operator", pages=pages, has_sso=has_sso)
