"""How etcd, Patroni, Kafka and the load balancer are set up. Each function returns a command."""

import json

from chaos.cluster import programs as fetched
from sendy_deploy.local.kafka import kafka_command

PORTS = {"postgres": 5432, "patroni": 8008, "kafka": 9092, "api": 8080, "admin": 8081, "smtp": 2525}
AS_NOBODY = ("unshare", "--map-user=nobody", "--map-group=nogroup")  # Postgres refuses to run as root
# The least that Patroni allows, and most of the time that a failover takes.
LEADER_KEY_SECONDS = 20


def etcd(host, hosts):
    peer, client = f"http://{host.address}:2380", f"http://{host.address}:2379"
    return [
        fetched.etcd(),
        f"--name={host.name}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--listen-client-urls={client}",
        f"--advertise-client-urls={client}",
        "--initial-cluster=" + ",".join(f"{each.name}=http://{each.address}:2380" for each in hosts),
        "--election-timeout=500",  # a new leader starts the time of Patroni's key again, so this adds to a failover
    ]


def patroni(host, hosts, programs, password):
    folder = host.folder / "postgres"
    folder.mkdir()
    api, postgres = f"{host.address}:{PORTS['patroni']}", f"{host.address}:{PORTS['postgres']}"
    shared = {
        "ttl": LEADER_KEY_SECONDS,
        "loop_wait": 1,
        "retry_timeout": 4,
        "synchronous_mode": True,
        "synchronous_mode_strict": True,
        "postgresql": {
            "use_pg_rewind": True,
            "parameters": {"max_connections": 200, "wal_keep_size": "1GB", "wal_sender_timeout": "10s"},
        },
    }
    config = {
        "scope": "sendy",
        "name": host.name,
        "restapi": {"listen": api, "connect_address": api},
        "etcd3": {"hosts": [f"{each.address}:2379" for each in hosts]},
        "bootstrap": {"dcs": shared, "initdb": [{"encoding": "UTF8"}, {"locale": "C"}]},
        "postgresql": {
            "listen": postgres,
            "connect_address": postgres,
            "data_dir": str(folder / "data"),
            "bin_dir": str(programs.postgres_bin),
            "pgpass": str(folder / "pgpass"),
            "parameters": {"unix_socket_directories": ""},
            "pg_hba": ["host all all all scram-sha-256", "host replication all all scram-sha-256"],
            "authentication": {
                "superuser": {"username": "sendy", "password": password},
                "replication": {"username": "standby", "password": password},
            },
        },
    }
    (folder / "patroni.yml").write_text(json.dumps(config))
    return [*AS_NOBODY, fetched.patroni(), folder / "patroni.yml"]


def kafka(host, hosts, programs):
    properties = {
        "process.roles": "broker,controller",
        "node.id": host.number,
        "controller.quorum.voters": ",".join(f"{each.number}@{each.address}:9093" for each in hosts),
        "listeners": f"PLAINTEXT://{host.address}:{PORTS['kafka']},CONTROLLER://{host.address}:9093",
        "controller.listener.names": "CONTROLLER",
        "log.dirs": "kafka",
        "auto.create.topics.enable": "false",
        "min.insync.replicas": 2,
        "offsets.topic.num.partitions": 3,
        "log.cleaner.dedupe.buffer.size": 4 * 1024 * 1024,
    }
    (host.folder / "kafka.properties").write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    return kafka_command(programs, "kafka.properties", cluster_id="c2VuZHktY2hhb3MtcnVuIQ")


def balancer(folder, envoys, smtp_edges):
    """Listens on the switch's loopback, where the clients are."""
    lines = [
        "defaults",
        "timeout connect 2s",
        "timeout client 120s",
        "timeout server 120s",
        "default-server check inter 2s downinter 500ms fall 2 rise 1 on-marked-down shutdown-sessions",
    ]
    for name, hosts, checking in (
        ("api", envoys, ["mode http", "option httpchk GET /healthz"]),
        ("admin", envoys, ["mode http", "option httpchk GET /healthz", f"http-check connect port {PORTS['api']}"]),
        ("smtp", smtp_edges, ["mode tcp", "option smtpchk"]),
    ):
        lines += [f"listen {name}", f"bind 127.0.0.1:{PORTS[name]}", *checking]
        lines += [f"server {host.name} {host.address}:{PORTS[name]}" for host in hosts]
    (folder / "haproxy.cfg").write_text("\n".join(lines) + "\n")
    return ["setpriv", "--pdeathsig=KILL", "haproxy", "-n", "1000", "-f", folder / "haproxy.cfg"]
