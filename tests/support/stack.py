"""A real `sendy dev`, with ways to break it."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import asyncpg
import httpx
from aiokafka import AIOKafkaConsumer

from sendy.events.v1.events_pb2 import JobEvent
from tests.support.account import Account, ok
from tests.support.waiting import eventually

SENDY = (sys.executable, "-m", "sendy_cli")


def clean_environment():
    """Free of the developer's own Sendy and AWS, and of any way to a cloud metadata address."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name == "SENDY_CACHE" or not name.startswith(("SENDY_", "AWS_"))
    }
    return kept | {"AWS_EC2_METADATA_DISABLED": "true"}


class Stack:
    """Keyword arguments are settings: `lease_seconds=4` sets SENDY_LEASE_SECONDS."""

    def __init__(self, data, *, replicas=1, environment=None, **settings):
        self.data = Path(data)
        self._replicas = replicas
        self._environment = clean_environment() | (environment or {})
        # Unless a test brings its own DNS server, queries go to a closed port on loopback.
        settings = {"dns_server": "127.0.0.1:9", **settings}
        self._environment |= {f"SENDY_{name.upper()}": str(value) for name, value in settings.items()}

    def __enter__(self):
        self.data.mkdir(parents=True, exist_ok=True)
        command = [*SENDY, "dev", "--free-ports", f"--data={self.data}", f"--replicas={self._replicas}"]
        output = self.data / "output.txt"
        with output.open("w") as file:
            self.process = subprocess.Popen(command, env=self._environment, stdout=file, stderr=file)
        try:
            eventually(lambda: (self.data / "env").exists() or self.process.poll() is not None, seconds=280)
            assert self.process.poll() is None, output.read_text()
        except BaseException:
            self.__exit__()
            raise
        self.env = dict(line.split("=", 1) for line in (self.data / "env").read_text().splitlines())
        self.admin = self.client(self.env["SENDY_ADMIN_KEY"], self.env["SENDY_ADMIN_URL"] + "/v1/admin")
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(150)

    def client(self, key, base_url=None):
        return httpx.Client(
            base_url=base_url or self.env["SENDY_API_URL"] + "/v1",
            headers={"Authorization": f"Bearer {key}"},
            timeout=60,
            trust_env=False,
            verify=False,  # plain HTTP on loopback, and loading the CAs takes longer than most tests
        )

    def new_account(self, credits=100, trusted=True):
        """An account with a full key, credits, and a trusted domain of its own."""
        account_id = ok(self.admin.post("/accounts", json={"name": "Test"}))["id"]
        key = ok(self.admin.post(f"/accounts/{account_id}/api-keys", json={"name": "Test", "scope": "full"}))
        account = Account(self, account_id, key["secret"], f"{uuid.uuid4().hex[:12]}.example")
        if credits:
            account.grant(credits)
        if trusted:
            ok(self.admin.post(f"/accounts/{account_id}/domains", json={"name": account.domain}))
        return account

    def recall(self, name):
        return json.loads((self.data / "config/state.json").read_text())[name]

    def port(self, name):
        return int(self.recall(f"port.{name}"))

    def pid(self, part):
        return int(eventually((self.data / f"run/{part}.pid").read_text))

    def log(self, part):
        return (self.data / f"log/{part}.log").read_text(errors="replace")

    def metrics(self, part):
        return httpx.get(f"http://127.0.0.1:{self.port(f'{part}-metrics')}/metrics", trust_env=False).text

    def send_signal(self, part, number):
        """Signals the part with all its processes, as Postgres has one for each connection."""
        pid = self.pid(part)
        children = Path(f"/proc/{pid}/task/{pid}/children")
        with_children = part == "postgres" and number in (signal.SIGSTOP, signal.SIGCONT, signal.SIGKILL)
        for each in (pid, *(map(int, children.read_text().split()) if with_children and children.exists() else ())):
            try:
                os.kill(each, number)
            except ProcessLookupError:
                continue

    def restart(self, part, number=signal.SIGKILL):
        """Ends the part, and waits until the stack has brought it back."""
        before = self.pid(part)
        self.send_signal(part, number)
        eventually(lambda: self.pid(part) != before, seconds=60)
        self.wait_until_listening(part)

    def wait_until_listening(self, part):
        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port("api" if part == "envoy" else part))) == 0

        eventually(listening, seconds=90)

    @contextmanager
    def frozen(self, part):
        self.send_signal(part, signal.SIGSTOP)
        try:
            yield
        finally:
            self.send_signal(part, signal.SIGCONT)

    @contextmanager
    def down(self, part):
        """Dead, with its port closed: the replacement is frozen before it can listen."""
        before = self.pid(part)
        self.send_signal(part, signal.SIGKILL)
        eventually(lambda: self.pid(part) != before, every=0.002)
        with self.frozen(part):
            yield
        self.wait_until_listening(part)

    def database_url(self, database):
        return f"postgresql://sendy:{self.recall('postgres_password')}@127.0.0.1:{self.port('postgres')}/{database}"

    def sql(self, database, query, *arguments):
        """For planting faults, and for checking what no API shows."""

        async def run():
            connection = await asyncpg.connect(self.database_url(database), ssl=False)
            try:
                return await connection.fetch(query, *arguments)
            finally:
                await connection.close()

        return asyncio.run(run())

    def kafka_events(self, job_id, count, seconds=30):
        """The job's first events, as a plain consumer sees them."""

        async def read():
            consumer = AIOKafkaConsumer(
                "sendy.job-events.v1", bootstrap_servers=self.env["SENDY_KAFKA"], auto_offset_reset="earliest"
            )
            events = {}
            deadline = time.monotonic() + seconds
            async with consumer:
                while len(events) < count and time.monotonic() < deadline:
                    for records in (await consumer.getmany(timeout_ms=200)).values():
                        for record in records:
                            if record.key == job_id.encode():
                                event = JobEvent.FromString(record.value)
                                events.setdefault(event.sequence, event)
            return list(events.values())

        return asyncio.run(read())
