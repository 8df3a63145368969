from sendy_common.rpc.process import Process
from sendy_console.backend import Backend
from sendy_console.live.feed import Feed
from sendy_console.settings import Settings
from sendy_console.sites import account_site, operator_site
from sendy_console.tracking import with_tracking_links
from sendy_console.unsubscribe import with_unsubscribe_page
from sendy_console.web.app import build_app
from sendy_console.web.listener import listening


async def start(process: Process, settings: Settings) -> None:
    backend, feed = Backend(process, settings), Feed(process, settings)
    auditor, has_sso = process.guard.auditor, settings.oidc_issuer is not None
    assert auditor
    for_accounts = build_app(account_site(has_sso), backend, settings, auditor)
    for_accounts = with_unsubscribe_page(for_accounts, process, settings)
    for_accounts = with_tracking_links(for_accounts, process, settings)
    for_operator = build_app(operator_site(has_sso, feed), backend, settings, auditor)
    for app, address in ((for_accounts, settings.console_listen), (for_operator, settings.console_admin_listen)):
        await process.exits.enter_async_context(listening(app, address, settings))
