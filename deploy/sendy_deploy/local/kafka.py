"""The local stack's Kafka: one real broker that is its own controller."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path

from sendy_deploy.local.home import Home
from sendy_deploy.local.programs import Programs
from sendy_deploy.local.supervisor import Part, Supervisor

# A small heap and the quick compiler only: it starts in seconds, and shares its cores with all the rest.
HEAP = ("-Xms256m", "-Xmx512m")
JAVA_FLAGS = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")


def properties(home: Home) -> dict[str, str | int]:
    broker, controller = home.address("kafka"), home.address("kafka-controller")
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@{controller}",
        "listeners": f"PLAINTEXT://{broker},CONTROLLER://{controller}",
        "advertised.listeners": f"PLAINTEXT://{broker}",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "PLAINTEXT",
        "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT",
        "log.dirs": "kafka",  # relative, since a properties file mangles many characters in a path
        "auto.create.topics.enable": "false",
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "share.coordinator.state.topic.replication.factor": 1,
        "share.coordinator.state.topic.min.isr": 1,
        "group.initial.rebalance.delay.ms": 0,
        "log.cleaner.dedupe.buffer.size": 4 * 1024 * 1024,
        # Each thread wakes several times a second, even when idle.
        "num.network.threads": 1,
        "num.io.threads": 2,
        "background.threads": 2,
        "group.coordinator.threads": 1,
        "metadata.max.idle.interval.ms": 0,
    }


def kafka_command(programs: Programs, config: str, cluster_id: str, heap: Sequence[str] = HEAP) -> list[str | Path]:
    """Formatting is part of every start, so that the broker comes back even if its folder was deleted."""
    script = (
        f'[ -e kafka/meta.properties ] || "$@" kafka.tools.StorageTool format -t {cluster_id} -c {config}'
        f' && exec "$@" kafka.Kafka {config}'
    )
    return ["/bin/sh", "-c", script, "kafka", programs.java, *heap, *JAVA_FLAGS, "-cp", programs.kafka_jars / "*"]


async def start_kafka(
    home: Home,
    supervisor: Supervisor,
    programs: Programs,
    overrides: Mapping[str, str | int] = {},
    heap: Sequence[str] = HEAP,
) -> None:
    config = home.path / "config/kafka.properties"
    config.write_text("".join(f"{name}={value}\n" for name, value in {**properties(home), **overrides}.items()))
    cluster_id = base64.urlsafe_b64encode(b"\0" + bytes.fromhex(home.secret("kafka_cluster", 15))).decode().rstrip("=")
    command = kafka_command(programs, "config/kafka.properties", cluster_id, heap)
    await supervisor.start(Part("kafka", command, home.port("kafka"), spawn_options={"cwd": home.path}))
