"""Starts every part in order, tells the user what is where, and stops them all on a signal."""

import asyncio
import os
import signal
import sys
import time
from pathlib import Path

from sendy_deploy.certificates import write_self_signed
from sendy_deploy.local import StartError
from sendy_deploy.local.first_account import DOMAIN, adopt_key, chosen_key, ensure_first_account
from sendy_deploy.local.home import Home, write_private
from sendy_deploy.local.kafka import start_kafka
from sendy_deploy.local.postgres import database_url, start_postgres
from sendy_deploy.local.programs import Programs, find_programs
from sendy_deploy.local.supervisor import Part, Supervisor
from sendy_deploy.services import SERVICES, WITH_DATABASE, variable

SENDY = (sys.executable, "-m", "sendy_cli")
REPLICATED = ("intake", "dispatcher")
BOUNCE_DOMAIN = "bounces.example.com"
# First what takes mail in, then what sends it, and only then what both report to.
STOP_ORDER = (
    ("envoy", "smtp-edge", "dispatcher", "console", "webhooks"),
    ("intake",),
    ("billing", "suppression"),
)


class Stack:
    def __init__(self, home: Home, programs: Programs, replicas: int) -> None:
        self._home = home
        self._programs = programs
        self._chosen_key = chosen_key()
        self._supervisor = Supervisor(home.path)
        self._names = {
            service: [service, *(f"{service}-{n}" for n in range(2, replicas + 1) if service in REPLICATED)]
            for service in SERVICES
        }
        self._cert, self._key = home.path / "config/smtp-cert.pem", home.path / "config/smtp-key.pem"
        self._settings = self._shared_settings()
        self._addresses = self._public_addresses()

    async def run(self) -> None:
        work = asyncio.create_task(self._start_and_wait())
        signals = 0

        def on_signal() -> None:
            nonlocal signals
            signals += 1
            work.cancel()
            if signals > 2:  # make passes Ctrl-C on, so one press may arrive twice
                self._supervisor.kill()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, on_signal)
        try:
            await asyncio.wait([work])
        finally:
            self._home.env_file.unlink(missing_ok=True)
            await self._supervisor.stop(*STOP_ORDER)
        if not work.cancelled():
            work.result()

    async def _start_and_wait(self) -> None:
        started = time.monotonic()
        print("Starting Postgres, Kafka, Envoy, Mailpit and the services", flush=True)
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._start_inbox())
                group.create_task(self._start_services())
        except* StartError as errors:
            first: BaseException = errors
            while isinstance(first, BaseExceptionGroup):
                first = first.exceptions[0]
            raise first from None
        api_key = await ensure_first_account(
            self._home, self._addresses["SENDY_ADMIN_URL"], self._settings["SENDY_ADMIN_KEY"]
        )
        if self._chosen_key:
            await adopt_key(self._home, self._chosen_key)
        published = self._addresses | {
            "SENDY_API_KEY": self._chosen_key or api_key,
            "SENDY_ADMIN_KEY": self._settings["SENDY_ADMIN_KEY"],
        }
        # A chosen key may be in use elsewhere too, so it stays out of logs.
        shown_key = "$SENDY_API_KEY" if self._chosen_key else api_key
        print(_welcome(published, shown_key, self._home, time.monotonic() - started), flush=True)
        write_private(self._home.env_file, "".join(f"{name}={value}\n" for name, value in published.items()))
        await asyncio.Event().wait()

    def _shared_settings(self) -> dict[str, str]:
        """What every service gets. The user's own settings win, except those that wire the parts together."""
        home = self._home
        defaults = {
            "SENDY_SERVICE_TOKEN": home.secret("service_token"),
            "SENDY_ADMIN_KEY": home.secret("admin_key"),
            "SENDY_SECRET_KEY": home.secret("secret_key"),
            "SENDY_PROVIDERS": f"smtp://{home.address('inbox-smtp')}?concurrency=8",
            "SENDY_BOUNCE_DOMAIN": BOUNCE_DOMAIN,
            "SENDY_PUBLIC_URL": f"http://{home.address('api')}",
            "SENDY_SMTP_ALLOW_CLEARTEXT": "true",
        }
        wiring = {
            "SENDY_KAFKA": home.address("kafka"),
            "SENDY_SMTP_LISTEN": home.address("smtp"),
            "SENDY_SMTPS_LISTEN": home.address("smtps"),
            "SENDY_ENVOY_API_LISTEN": home.address("api"),
            "SENDY_ENVOY_ADMIN_LISTEN": home.address("admin"),
            "SENDY_ENVOY_CONSOLE_LISTEN": home.address("envoy-console"),
            "SENDY_WEBHOOKS_ADDRESS": home.address("webhooks"),
            **{variable(name, "ADDRESS"): ",".join(map(home.address, names)) for name, names in self._names.items()},
            **{variable(name, "DATABASE_URL"): database_url(home, name) for name in WITH_DATABASE},
            # The console's pages, not its gRPC port, which only answers health checks.
            "SENDY_CONSOLE_ADDRESS": home.address("console-pages"),
            "SENDY_CONSOLE_LISTEN": home.address("console-pages"),
            "SENDY_CONSOLE_ADMIN_ADDRESS": home.address("console-admin-pages"),
            "SENDY_CONSOLE_ADMIN_LISTEN": home.address("console-admin-pages"),
        }
        return defaults | {name: value for name, value in os.environ.items() if value} | wiring

    def _public_addresses(self) -> dict[str, str]:
        home = self._home
        return {
            "SENDY_API_URL": f"http://{home.address('api')}",
            "SENDY_ADMIN_URL": f"http://{home.address('admin')}",
            "SENDY_CONSOLE_URL": f"http://{home.address('envoy-console')}",
            "SENDY_INBOX_URL": f"http://{home.address('inbox')}",
            "SENDY_SMTP_PORT": str(home.port("smtp")),
            "SENDY_SMTPS_PORT": str(home.port("smtps")),
            "SENDY_BOUNCE_PORT": str(home.port("bounce")),
            "SENDY_KAFKA": home.address("kafka"),
        }

    async def _start_inbox(self) -> None:
        home = self._home
        command: list[str | Path] = [
            self._programs.mailpit,
            f"--listen={home.address('inbox')}",
            f"--smtp={home.address('inbox-smtp')}",
            f"--database={home.path / 'inbox.db'}",
            "--max=5000",
            "--max-message-size=0",
            "--smtp-disable-rdns",
            "--disable-version-check",
        ]
        await self._supervisor.start(Part("mailpit", command, home.port("inbox-smtp")))

    async def _start_services(self) -> None:
        async def database() -> None:
            await start_postgres(self._home, self._supervisor, self._programs.postgres_bin)
            await self._supervisor.run_to_end(Part("migrate", [*SENDY, "migrate"], 0, self._settings))

        if not self._cert.exists():
            write_self_signed(self._cert, self._key)
        async with asyncio.TaskGroup() as group:
            group.create_task(start_kafka(self._home, self._supervisor, self._programs))
            group.create_task(database())
        async with asyncio.TaskGroup() as group:
            for service, names in self._names.items():
                for name in names:
                    group.create_task(self._supervisor.start(self._service(service, name)))
            group.create_task(self._start_envoy())

    def _service(self, service: str, name: str) -> Part:
        home = self._home
        own = {
            "SENDY_GRPC_LISTEN": home.address(name),
            "SENDY_METRICS_LISTEN": home.address(f"{name}-metrics"),
        }
        if name == "dispatcher":
            own["SENDY_BOUNCE_LISTEN"] = home.address("bounce")
        tls = {"SENDY_TLS_CERT": str(self._cert), "SENDY_TLS_KEY": str(self._key)} if service == "smtp-edge" else {}
        return Part(name, [*SENDY, "serve", service], home.port(name), tls | self._settings | own)

    async def _start_envoy(self) -> None:
        config = self._home.path / "config/envoy.yaml"
        plain = self._settings | {"SENDY_TLS_CERT": "", "SENDY_TLS_KEY": ""}
        await self._supervisor.run_to_end(Part("envoy", [*SENDY, "envoy-config", "--output", config], 0, plain))
        flags = ["--disable-hot-restart", "--concurrency", "4", "--log-level", "warn"]
        await self._supervisor.start(
            Part("envoy", [self._programs.envoy, "-c", config, *flags], self._home.port("admin"))
        )


def _welcome(published: dict[str, str], api_key: str, home: Home, seconds: float) -> str:
    api_url = published["SENDY_API_URL"]
    return f"""
Sendy is ready ({seconds:.0f} s).

  Inbox      {published["SENDY_INBOX_URL"]}
  API        {api_url}  (HTTP and gRPC)
  SMTP       127.0.0.1:{published["SENDY_SMTP_PORT"]}  (any user name, the API key as password)
  Console    {published["SENDY_CONSOLE_URL"]}  (sign in with the API key)
  Operator   {published["SENDY_ADMIN_URL"]}/console  (sign in with SENDY_ADMIN_KEY)
  Keys       {home.env_file}
  Logs       {home.path / "log"}

Send an email:

curl {api_url}/v1/emails \\
  -H "Authorization: Bearer {api_key}" \\
  -H 'Idempotency-Key: hello/{int(time.time())}' \\
  -H 'Content-Type: application/json' \\
  -d '{{"from": "Sendy <hello@{DOMAIN}>", "to": "you@example.org", "subject": "Hello", "text": "It works."}}'

Ctrl-C stops everything."""


def run_stack(data: Path, *, free_ports: bool, replicas: int) -> None:
    try:
        home = Home(data, free_ports=free_ports)
    except OSError as error:
        raise StartError(f"Cannot keep the data in {data}: {error.strerror}. Pass another folder as --data.") from None
    asyncio.run(Stack(home, find_programs(), replicas).run())
