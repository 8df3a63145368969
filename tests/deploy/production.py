"""What an operator has: their own Postgres and Kafka, both behind TLS, and Sendy's production commands."""

import asyncio
import os
import shutil
import signal
import socket
import ssl
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx
from aiokafka.admin import AIOKafkaAdminClient
from prometheus_client.parser import text_string_to_metric_families

from sendy_common.events.kafka import client_options
from sendy_common.events.topics import ACCOUNT_EVENTS, JOB_EVENTS
from sendy_common.runtime.settings import KafkaSettings
from sendy_deploy.certificates import write_self_signed
from sendy_deploy.local.home import Home
from sendy_deploy.local.kafka import start_kafka
from sendy_deploy.local.postgres import database_url, start_postgres
from sendy_deploy.local.programs import find_programs
from sendy_deploy.local.stack import STOP_ORDER
from sendy_deploy.local.supervisor import Part, Supervisor
from sendy_deploy.services import SERVICES, WITH_DATABASE, variable
from tests.support.checkout import follow, run
from tests.support.stack import SENDY, Stack, clean_environment, total


class Servers:
    """Postgres and Kafka. `settings` tells Sendy how to reach Kafka."""

    def __init__(self, folder):
        self.home = Home(folder, free_ports=True)
        self.programs = find_programs()
        self.cert, self.key = folder / "server.crt", folder / "server.key"
        write_self_signed(self.cert, self.key)
        follow("deployment.md", "Mutual TLS", cwd=folder)
        self.runner = asyncio.Runner()
        self.supervisor = Supervisor(folder)
        self.settings = {
            "SENDY_KAFKA": self.home.address("kafka"),
            "SENDY_KAFKA_TLS": "true",
            "SENDY_KAFKA_CA": str(self.cert),
            "SENDY_KAFKA_SASL_MECHANISM": "PLAIN",
            "SENDY_KAFKA_USERNAME": "sendy",
            "SENDY_KAFKA_PASSWORD": self.home.secret("kafka_password"),
        }

    async def start(self):
        await asyncio.gather(self._start_postgres(), self._start_kafka())

    async def _start_postgres(self):
        await start_postgres(self.home, self.supervisor, self.programs.postgres_bin)
        data = self.home.path / "postgres"
        for file in (self.cert, self.key):
            os.chown(shutil.copy(file, data), data.stat().st_uid, -1)
        self.psql("ALTER SYSTEM SET ssl = on", "SELECT pg_reload_conf()")

    async def _start_kafka(self):
        home = self.home
        (home.path / "kafka.pem").write_text(self.key.read_text() + self.cert.read_text())
        listeners = f"SASL_SSL://{home.address('kafka')},PLAINTEXT://{home.address('kafka-brokers')}"
        login = "org.apache.kafka.common.security.plain.PlainLoginModule required"
        overrides = {
            "listeners": f"{listeners},CONTROLLER://{home.address('kafka-controller')}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{login} user_sendy="{home.secret("kafka_password")}";',
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "kafka.pem",
        }
        await start_kafka(home, self.supervisor, self.programs, overrides)

    def psql(self, *statements):
        commands = [f"--command={statement}" for statement in statements]
        return run(self.programs.postgres_bin / "psql", database_url(self.home, "postgres"), *commands)

    def forget_events(self):
        """Or a site's billing may charge for the last jobs of the site before, and a repair bring them back."""

        async def delete():
            settings = {name.removeprefix("SENDY_").lower(): value for name, value in self.settings.items()}
            admin = AIOKafkaAdminClient(**client_options(KafkaSettings(**settings)))
            await admin.start()
            names = {JOB_EVENTS.name, ACCOUNT_EVENTS.name}
            await admin.delete_topics(list(names))
            async with asyncio.timeout(60):
                while names & set(await admin.list_topics()):
                    await asyncio.sleep(0.1)
            await admin.close()

        self.runner.run(delete())

    def empty_databases(self):
        """A new database for each service, as settings."""
        names = {service: f"{service}_{uuid.uuid4().hex[:8]}" for service in WITH_DATABASE}
        self.psql(*(f"CREATE DATABASE {name}" for name in names.values()))
        verified = f"sslmode=verify-full&sslrootcert={self.cert}"
        return {
            variable(service, "DATABASE_URL"): database_url(self.home, name).replace("sslmode=disable", verified)
            for service, name in names.items()
        }


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Site:
    """Sendy on those servers, with TLS in public and mutual TLS inside."""

    new_account = Stack.new_account

    def __init__(self, servers, provider, replicas, services=SERVICES):
        self.servers = servers
        self.home = home = servers.home
        self.services = services
        self.replicas = {service: [f"{service}-{n + 1}" for n in range(replicas)] for service in SERVICES}
        self._parts = {}
        self.tls = ssl.create_default_context(cafile=servers.cert)
        self.env = {
            **clean_environment(),
            **servers.settings,
            **servers.empty_databases(),
            **{variable(service, "ADDRESS"): self._addresses(service) for service in SERVICES},
            "PATH": os.pathsep.join(
                [str(Path(sys.executable).parent), str(servers.programs.postgres_bin), os.environ["PATH"]]
            ),
            "SSL_CERT_FILE": str(servers.cert),
            "NO_PROXY": "127.0.0.1",
            "SENDY_CONSOLE_ADDRESS": self._addresses("console", "-pages"),
            "SENDY_CONSOLE_ADMIN_ADDRESS": self._addresses("console", "-admin-pages"),
            "SENDY_ENVOY_API_LISTEN": home.address("api"),
            "SENDY_ENVOY_ADMIN_LISTEN": home.address("admin"),
            "SENDY_ENVOY_CONSOLE_LISTEN": home.address("console"),
            "SENDY_ADMIN_URL": f"https://{home.address('admin')}",
            "SENDY_SERVICE_TOKEN": home.secret("service_token"),
            "SENDY_ADMIN_KEY": home.secret("admin_key"),
            "SENDY_SECRET_KEY": home.secret("secret_key"),
            "SENDY_TLS_CERT": str(servers.cert),
            "SENDY_TLS_KEY": str(servers.key),
            "SENDY_MTLS_CA": str(home.path / "mtls/ca.crt"),
            "SENDY_MTLS_CERT": str(home.path / "mtls/tls.crt"),
            "SENDY_MTLS_KEY": str(home.path / "mtls/tls.key"),
            "SENDY_PROVIDERS": f"{provider.url}?concurrency=2",
            "SENDY_DNS_SERVER": "127.0.0.1:9",
            "SENDY_WEBHOOK_ALLOW_NETWORKS": "127.0.0.0/8",
            # So that only Kafka can settle a credit.
            "SENDY_RECONCILE_SECONDS": "3600",
        }
        self.admin = self.client(self.env["SENDY_ADMIN_KEY"], f"{self.env['SENDY_ADMIN_URL']}/v1/admin")

    def _addresses(self, service, suffix=""):
        # By name, as in production. Envoy and gRPC treat a name and an address differently.
        return ",".join(f"localhost:{self.home.port(name + suffix)}" for name in self.replicas.get(service, [service]))

    def client(self, key, base_url=None):
        return httpx.Client(
            base_url=base_url or f"https://{self.home.address('api')}/v1",
            headers={"Authorization": f"Bearer {key}"},
            timeout=60,
            trust_env=False,
            verify=self.tls,
        )

    def sendy(self, *arguments):
        return run(*SENDY, *arguments, env=self.env)

    @contextmanager
    def running(self):
        supervisor = Supervisor(self.home.path)
        config = self.home.path / "config/envoy.yaml"
        self.sendy("envoy-config", f"--output={config}")
        command = [self.servers.programs.envoy, "-c", config, "--disable-hot-restart", "--concurrency", "1"]

        async def start():
            async with asyncio.TaskGroup() as group:
                for service in self.services:
                    for name in self.replicas[service]:
                        self._parts[name] = self._part(service, name)
                        group.create_task(supervisor.start(self._parts[name]))
            await supervisor.start(Part("envoy", command, self.home.port("admin")))

        try:
            self.servers.runner.run(start())
            yield self
        finally:
            self.servers.runner.run(supervisor.stop(*STOP_ORDER))
        assert [service for service in self.services if "\nTraceback" in self.log(service)] == []

    def roll(self, services=SERVICES):
        """Restarts the first replica of each service under today's `env`, and when those are back, the next."""

        async def restart(service, name):
            pid_file = self.home.path / f"run/{name}.pid"
            before, part = pid_file.read_text(), self._parts[name]
            part.environment = self._part(service, name).environment
            os.kill(int(before), signal.SIGTERM)
            async with asyncio.timeout(180):
                while pid_file.read_text() == before or not _listens(part.port):
                    await asyncio.sleep(0.1)

        async def restart_in_turns():
            for names in zip(*(self.replicas[service] for service in services), strict=True):
                await asyncio.gather(*map(restart, services, names))

        self.servers.runner.run(restart_in_turns())

    def _part(self, service, name):
        own = {
            "SENDY_GRPC_LISTEN": self.home.address(name),
            "SENDY_METRICS_LISTEN": self.home.address(f"{name}-metrics"),
            "SENDY_SMTP_LISTEN": self.home.address(f"{name}-smtp"),
            "SENDY_SMTPS_LISTEN": self.home.address(f"{name}-smtps"),
            "SENDY_CONSOLE_LISTEN": self.home.address(f"{name}-pages"),
            "SENDY_CONSOLE_ADMIN_LISTEN": self.home.address(f"{name}-admin-pages"),
        }
        if "SENDY_BOUNCE_DOMAIN" in self.env:
            own["SENDY_BOUNCE_LISTEN"] = self.home.address(f"{name}-bounces")
        return Part(name, [*SENDY, "serve", service], self.home.port(name), self.env | own)

    def log(self, service):
        return "".join((self.home.path / f"log/{name}.log").read_text() for name in self.replicas[service])

    def _metrics_page(self, replica):
        url = f"http://{self.home.address(f'{replica}-metrics')}/metrics"
        return httpx.get(url, trust_env=False, verify=False).text

    def metrics(self, replica):
        return list(text_string_to_metric_families(self._metrics_page(replica)))

    def count(self, replica, metric, **labels):
        return total(self._metrics_page(replica), metric, **labels)
