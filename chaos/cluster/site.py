"""Three hosts with Postgres under Patroni, a Kafka broker each, and two replicas of every service among them."""

import asyncio
import logging
import secrets
import shutil
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psycopg
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from chaos.cluster import network, programs, servers
from chaos.cluster.host import Host
from chaos.cluster.servers import PORTS
from sendy_deploy.local.programs import find_programs
from sendy_deploy.services import SERVICES, WITH_DATABASE, variable
from tests.support.database_faults import session
from tests.support.stack import SENDY, Stack, as_variables, clean_environment
from tests.support.waiting import eventually

HOSTS = (1, 2, 3)
PARTS = (*SERVICES, "envoy")
GRPC_PORTS = {service: 5001 + number for number, service in enumerate(SERVICES)}
HEAL_SECONDS = 240


def prepare():
    """Comes before any socket is opened. Returns the address at which the hosts reach this process."""
    if missing := [each for each in ("go", "haproxy", "ip") if not shutil.which(each)]:
        raise SystemExit(f"No {' or '.join(missing)}. Run: apt-get install golang-go haproxy iproute2")
    for fetch in find_programs, programs.etcd, programs.patroni:
        fetch()
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it reports each broker that is away
    network.become_the_switch(HOSTS)
    return network.address(network.SWITCH)


class Cluster(Stack):
    """Clients reach it through a load balancer, and use it as they would one `Stack`."""

    try_again_statuses = (502, 503, 504)  # Sendy gives only 503, and the load balancer the others

    def __init__(self, data, **settings):
        self.data = Path(data)
        self._password = secrets.token_hex(16)
        self._environment = clean_environment()
        self.hosts = [Host(n, [m for m in HOSTS if m != n], self.data, self._environment) for n in HOSTS]
        self._environment |= as_variables(self._settings() | settings)
        self.env = {name: self._environment[name] for name in ("SENDY_ADMIN_KEY", "SENDY_KAFKA")} | {
            "SENDY_API_URL": f"http://127.0.0.1:{PORTS['api']}",
            "SENDY_ADMIN_URL": f"http://127.0.0.1:{PORTS['admin']}",
            "SENDY_SMTP_PORT": str(PORTS["smtp"]),
        }
        self.admin = self.client(self.env["SENDY_ADMIN_KEY"], self.env["SENDY_ADMIN_URL"] + "/v1/admin")

    def __enter__(self):
        with ExitStack() as exits:
            for host in self.hosts:
                host.boot()
                exits.callback(host.power_off)
            self._start_servers()
            self._start_services()
            command = servers.balancer(self.data, self.hosts_of("envoy"), self.hosts_of("smtp-edge"))
            log = exits.enter_context((self.data / "haproxy.log").open("w"))
            exits.callback(exits.enter_context(subprocess.Popen(command, stdout=log, stderr=log)).kill)
            self.wait_until_whole()
            for path in "queue", "holds":
                _wait_for("The API", lambda path=path: self.admin.get(f"/{path}").is_success)
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def port(self, name):
        return PORTS[name]

    def database_url(self, database):
        hosts = self._addresses(self.hosts, PORTS["postgres"])
        return f"{self._url(hosts, database)}&target_session_attrs=read-write&connect_timeout=2"

    def hosts_of(self, part):
        return [self.hosts[(PARTS.index(part) + replica) % len(HOSTS)] for replica in range(2)]

    def roles(self):
        """By role, the host that Patroni gives it, if Postgres runs there."""
        members = self.patroni(self.hosts[0], "GET", "/cluster").json()["members"]
        by_name = {host.name: host for host in self.hosts}
        return {each["role"]: by_name[each["name"]] for each in members if each["state"] in ("running", "streaming")}

    def patroni(self, host, method, path, **request):
        url = f"http://{host.address}:{PORTS['patroni']}{path}"
        return httpx.request(method, url, timeout=60, trust_env=False, verify=False, **request)

    def wait_until_whole(self):
        """Until it can again lose any one host."""
        self._wait_for_postgres()
        self._wait_for_kafka()
        for host in self.hosts:
            _wait_for(f"etcd on {host.name}", _answers, f"http://{host.address}:2379/health")
            for service in GRPC_PORTS.keys() & host.parts.keys():
                metrics = f"http://{host.address}:{GRPC_PORTS[service] + 100}/metrics"
                _wait_for(f"{service} on {host.name}", _answers, metrics)

    def _start_servers(self):
        found = find_programs()
        for host in self.hosts:
            host.start("etcd", servers.etcd(host, self.hosts))
            host.start("patroni", servers.patroni(host, self.hosts, found, self._password))
            host.start("kafka", servers.kafka(host, self.hosts, found))
        self._wait_for_postgres()
        with session(self) as operator:
            for database in WITH_DATABASE:
                operator.execute(f"CREATE DATABASE {database}")
        subprocess.run([*SENDY, "migrate"], env=self._environment, check=True, stdout=subprocess.DEVNULL)
        self._wait_for_kafka()  # a topic gets a copy for each broker that is there when it is made

    def _start_services(self):
        for service, port in GRPC_PORTS.items():
            own = f"SENDY_GRPC_LISTEN=0.0.0.0:{port}", f"SENDY_METRICS_LISTEN=0.0.0.0:{port + 100}"
            for host in self.hosts_of(service):
                host.start(service, ["env", *own, *SENDY, "serve", service])
        config = self.data / "envoy.yaml"
        subprocess.run([*SENDY, "envoy-config", "--output", config], env=self._environment, check=True)
        flags = ["--disable-hot-restart", "--concurrency", "1", "--log-level", "warn"]
        for host in self.hosts_of("envoy"):
            host.start("envoy", [find_programs().envoy, "-c", config, *flags])

    def _settings(self):
        postgres = self._addresses(self.hosts, PORTS["postgres"])
        wiring = {
            variable(each, "ADDRESS"): self._addresses(self.hosts_of(each), GRPC_PORTS[each]) for each in SERVICES
        }
        wiring |= {variable(each, "DATABASE_URL"): self._url(postgres, each) for each in WITH_DATABASE}
        return {name.removeprefix("SENDY_").lower(): value for name, value in wiring.items()} | {
            **{name: secrets.token_hex(32) for name in ("service_token", "admin_key", "secret_key")},
            "kafka": self._addresses(self.hosts, PORTS["kafka"]),
            "console_address": self._addresses(self.hosts_of("console"), 6001),
            "console_listen": "0.0.0.0:6001",
            "console_admin_address": self._addresses(self.hosts_of("console"), 6002),
            "console_admin_listen": "0.0.0.0:6002",
            "envoy_admin_listen": f"0.0.0.0:{PORTS['admin']}",
            "smtp_listen": f"0.0.0.0:{PORTS['smtp']}",
            "http_allow_cleartext": "true",
            "smtp_allow_cleartext": "true",
            "public_url": f"http://127.0.0.1:{PORTS['api']}",
            "dns_server": "127.0.0.1:9",
        }

    def _url(self, hosts, database):
        return f"postgresql://sendy:{self._password}@{hosts}/{database}?sslmode=disable"

    def _addresses(self, hosts, port):
        return ",".join(f"{host.address}:{port}" for host in hosts)

    def _wait_for_postgres(self):
        def has_two_standbys():
            streaming = "SELECT sync_state FROM pg_stat_replication WHERE state = 'streaming' ORDER BY 1"
            return len(self.roles()) == len(HOSTS) and self.sql("postgres", streaming) == [("async",), ("sync",)]

        _wait_for("Postgres", has_two_standbys)

    def _wait_for_kafka(self):
        async def has_all_copies():
            admin = AIOKafkaAdminClient(bootstrap_servers=self.env["SENDY_KAFKA"], request_timeout_ms=5000)
            try:
                await admin.start()
                brokers, topics = (await admin.describe_cluster())["brokers"], await admin.describe_topics()
            finally:
                await admin.close()
            copies = [partition["isr"] for topic in topics for partition in topic["partitions"]]
            return all(len(each) == len(HOSTS) for each in (brokers, *copies))

        _wait_for("Kafka", lambda: asyncio.run(has_all_copies()))


def _answers(url):
    return httpx.get(url, trust_env=False, verify=False).is_success


def _wait_for(what, is_ready, *arguments):
    def check():
        with suppress(httpx.TransportError, psycopg.OperationalError, KafkaError, KeyError):
            return is_ready(*arguments)

    try:
        eventually(check, HEAL_SECONDS, every=1)
    except AssertionError:
        raise TimeoutError(f"{what} is not whole after {HEAL_SECONDS} s") from None
