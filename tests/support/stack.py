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

import httpx
import psycopg
from aiokafka import AIOKafkaConsumer
from prometheus_client.parser import text_string_to_metric_families

from sendy.events.v1.events_pb2 import JobEvent
from sendy_deploy.local.home import free_port, is_free
from tests.support.account import Account, job_ids_in, ok
from tests.support.waiting import eventually

SENDY = (sys.executable, "-m", "sendy_cli")


def clean_environment():
    """Free of the developer's own Sendy and AWS, and of any way to a cloud metadata address."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name == "SENDY_CACHE" or not name.startswith(("SENDY_", "AWS_"))
    }
    return kept | {"AWS_EC2_METADATA_DISABLED": "true", "SENDY_DATA": ""}


def as_variables(settings):
    return {f"SENDY_{name.upper()}": str(value) for name, value in settings.items()}


def total(metrics, name, /, **labels):
    """The sum of a metric's samples that have these labels."""
    samples = (sample for family in text_string_to_metric_families(metrics) for sample in family.samples)
    return sum(each.value for each in samples if each.name == name and each.labels | labels == each.labels)


def named_tuples(cursor):
    names = [column.name for column in cursor.description or ()]

    class Row(tuple):
        def __getitem__(self, key):
            return super().__getitem__(names.index(key) if isinstance(key, str) else key)

    return Row


class Stack:
    """Keyword arguments are settings: `lease_seconds=4` sets SENDY_LEASE_SECONDS."""

    try_again_statuses = (503,)

    def __init__(self, data, *, replicas=1, environment=None, sendy=None, **settings):
        self.data = Path(data)
        self._sendy = sendy or SENDY
        self._replicas = replicas
        self._environment = clean_environment() | (environment or {})
        # Unless a test brings its own DNS server, queries go to a closed port on loopback.
        self._environment |= as_variables({"dns_server": "127.0.0.1:9", **settings})

    def __enter__(self):
        self.data.mkdir(parents=True, exist_ok=True)
        command = [*self._sendy, "dev", "--free-ports", f"--data={self.data}", f"--replicas={self._replicas}"]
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
        return httpx.get(f"http://127.0.0.1:{self.port(f'{part}-metrics')}/metrics", trust_env=False, verify=False).text

    def count(self, part, metric, **labels):
        return total(self.metrics(part), metric, **labels)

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

    def end(self, part, number):
        """Ends the part, and waits until the stack has started it again."""
        before = self.pid(part)
        self.send_signal(part, number)
        eventually(lambda: self.pid(part) != before, seconds=180)
        self.wait_until_listening(part)

    def restart(self, part, number=signal.SIGKILL):
        self.end(part, number)
        self.wait_until_serving(part)

    def environment_of(self, service, **settings):
        """For one more replica of a service, on a port of its own."""
        original = Path(f"/proc/{self.pid(service)}/environ").read_text().split("\0")
        own = {"grpc_listen": f"127.0.0.1:{free_port()}", "metrics_listen": "", **settings}
        return dict(pair.split("=", 1) for pair in original if pair) | as_variables(own)

    @contextmanager
    def another(self, service, **settings):
        """One more replica of a service, with settings of its own. Nobody is told its address."""
        environment = self.environment_of(service, **settings)
        port = int(environment["SENDY_GRPC_LISTEN"].rpartition(":")[2])
        with subprocess.Popen([*self._sendy, "serve", service], env=environment, stdout=subprocess.DEVNULL) as process:
            try:
                eventually(lambda: not is_free(port))
                yield
            finally:
                process.terminate()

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
        with self.down_after(part) as kill:
            kill()
            yield

    @contextmanager
    def down_after(self, part):
        """Gives a function that kills the part and keeps it dead, by freezing its replacement at birth."""

        def kill():
            before = self.pid(part)
            self.send_signal(part, signal.SIGKILL)
            eventually(lambda: self.pid(part) != before, every=0.002)
            self.send_signal(part, signal.SIGSTOP)

        try:
            yield kill
        finally:
            self.send_signal(part, signal.SIGCONT)
            self.wait_until_serving(part)

    def wait_until_serving(self, part):
        """Until the part is up and those who call it have reconnected, so that the next test is not hit."""
        self.wait_until_listening(part)
        self.wait_until_listening("envoy")
        probe = eventually(self.new_account, seconds=60)
        eventually(lambda: ok(probe.api.get("/suppressions")))
        [job_id] = eventually(lambda: job_ids_in(probe.submit(probe.message(), ["bounce@simulator.test"])))
        probe.wait(job_id, delivery_status="bounced")

    def database_url(self, database):
        return f"postgresql://sendy:{self.recall('postgres_password')}@127.0.0.1:{self.port('postgres')}/{database}"

    def sql(self, database, query, *arguments):
        """For planting faults, and for checking what no API shows. A row is a tuple that also takes a column's name."""
        with psycopg.connect(self.database_url(database), autocommit=True, sslmode="disable") as connection:
            cursor = psycopg.RawCursor(connection, row_factory=named_tuples).execute(query, arguments or None)
            return cursor.fetchall() if cursor.description is not None else []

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
