"""`sendy dev`: the stack on loopback, with an inbox and an account that is ready to send."""

import asyncio
import os
import time
from pathlib import Path

from sendy_deploy.certificates import write_self_signed
from sendy_deploy.local import StartError
from sendy_deploy.local.first_account import adopt_key, chosen_key, ensure_first_account
from sendy_deploy.local.home import Home, write_private
from sendy_deploy.local.programs import Programs, find_programs
from sendy_deploy.local.stack import BOUNCE_DOMAIN, Stack, Tuning, together, wiring
from sendy_deploy.local.supervisor import Part

CREDITS = 10_000
DOMAIN = "example.com"


def run_dev(data: Path, *, free_ports: bool, replicas: int) -> None:
    try:
        home = Home(data, free_ports=free_ports)
    except OSError as error:
        raise StartError(f"Cannot keep the data in {data}: {error.strerror}. Pass another folder as --data.") from None
    programs, key = find_programs(), chosen_key()
    settings = _shared_settings(home, replicas)
    stack = Stack(home, programs, settings, Tuning(replicas, settings_of=_own_settings(home, settings)))
    published = _public_addresses(home) | {"SENDY_ADMIN_KEY": settings["SENDY_ADMIN_KEY"]}

    async def start_sendy() -> None:
        await stack.start_servers()
        await stack.start_services()

    async def serve() -> None:
        started = time.monotonic()
        print("Starting Postgres, Kafka, Envoy, Mailpit and the services", flush=True)
        await together(stack.supervisor.start(_inbox(home, programs)), start_sendy())
        admin_url, admin_key = published["SENDY_ADMIN_URL"], published["SENDY_ADMIN_KEY"]
        api_key = await ensure_first_account(home, admin_url, admin_key, "Local", CREDITS, trusted_domain=DOMAIN)
        if key:
            await adopt_key(home, key)
        published["SENDY_API_KEY"] = key or api_key
        # A chosen key may be in use elsewhere too, so it stays out of logs.
        print(_welcome(published, "$SENDY_API_KEY" if key else api_key, home, time.monotonic() - started), flush=True)
        write_private(home.env_file, "".join(f"{name}={value}\n" for name, value in published.items()))
        await asyncio.Event().wait()

    asyncio.run(stack.run(serve()))


def _shared_settings(home: Home, replicas: int) -> dict[str, str]:
    """What every service gets. The user's own settings win, except those that wire the parts together."""
    defaults = {
        "SENDY_SERVICE_TOKEN": home.secret("service_token"),
        "SENDY_ADMIN_KEY": home.secret("admin_key"),
        "SENDY_SECRET_KEY": home.secret("secret_key"),
        "SENDY_PROVIDERS": f"smtp://{home.address('inbox-smtp')}?concurrency=8",
        "SENDY_BOUNCE_DOMAIN": BOUNCE_DOMAIN,
        "SENDY_PUBLIC_URL": f"http://{home.address('api')}",
        "SENDY_SMTP_ALLOW_CLEARTEXT": "true",
    }
    listeners = {
        "SENDY_SMTP_LISTEN": home.address("smtp"),
        "SENDY_SMTPS_LISTEN": home.address("smtps"),
        "SENDY_ENVOY_API_LISTEN": home.address("api"),
        "SENDY_ENVOY_ADMIN_LISTEN": home.address("admin"),
        "SENDY_ENVOY_CONSOLE_LISTEN": home.address("envoy-console"),
    }
    users = {name: value for name, value in os.environ.items() if value and name != "SENDY_DATA"}
    return defaults | users | listeners | wiring(home, replicas)


def _own_settings(home: Home, shared: dict[str, str]) -> dict[str, dict[str, str]]:
    cert, key = home.path / "config/smtp-cert.pem", home.path / "config/smtp-key.pem"
    if not cert.exists():
        write_self_signed(cert, key)
    return {
        "smtp-edge": {"SENDY_TLS_CERT": str(cert), "SENDY_TLS_KEY": str(key)} | shared,
        "dispatcher": {"SENDY_BOUNCE_LISTEN": home.address("bounce")},
        "envoy": {"SENDY_TLS_CERT": "", "SENDY_TLS_KEY": ""},
    }


def _public_addresses(home: Home) -> dict[str, str]:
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


def _inbox(home: Home, programs: Programs) -> Part:
    command: list[str | Path] = [
        programs.mailpit,
        f"--listen={home.address('inbox')}",
        f"--smtp={home.address('inbox-smtp')}",
        f"--database={home.path / 'inbox.db'}",
        "--max=5000",
        "--max-message-size=0",
        "--smtp-disable-rdns",
        "--disable-version-check",
    ]
    return Part("mailpit", command, home.port("inbox-smtp"))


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
