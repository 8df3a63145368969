from sendy_common.kafka import EventConsumer
from sendy_common.process import Process
from sendy_console.activity import Activity
from sendy_console.app import build_app
from sendy_console.backend import Backend
from sendy_console.listener import listening
from sendy_console.settings import Settings
from sendy_console.sites import account_site, operator_site


async def start(process: Process, settings: Settings) -> None:
    backend, activity = Backend(process, settings), Activity()
    EventConsumer("console", settings, activity.count, group=None, pause_seconds=0.5).start(process)

    for site, address in (
        (account_site(backend), settings.console_listen),
        (operator_site(backend, activity), settings.console_admin_listen),
    ):
        await process.exits.enter_async_context(listening(build_app(site, backend, settings), address, settings))
