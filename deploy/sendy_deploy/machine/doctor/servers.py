"""Checks of what Sendy depends on: Postgres, Kafka and the providers."""

import asyncio
import logging
from collections.abc import Iterator

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from sendy_common import migrations
from sendy_common.events.kafka import client_options, trouble
from sendy_common.events.topics import ACCOUNT_EVENTS, JOB_EVENTS
from sendy_common.runtime.settings import KafkaSettings
from sendy_deploy.machine.doctor.findings import Finding, Patient
from sendy_deploy.services import WITH_DATABASE, revisions, variable
from sendy_dispatcher.providers.check import check_all
from sendy_dispatcher.providers.settings import ProviderSettings

KAFKA_SECONDS = 10
# With any of these off, a crash of the machine can lose mail that was acknowledged.
DURABILITY = ("fsync", "synchronous_commit", "full_page_writes")


def databases(patient: Patient) -> Iterator[Finding]:
    problems = [each for service in WITH_DATABASE for each in _problems_of_database(patient, service)]
    yield from problems or [Finding("All four are up to date, writable and durable.")]


def _problems_of_database(patient: Patient, service: str) -> Iterator[Finding]:
    setting = variable(service, "DATABASE_URL")
    try:
        with migrations.connect(patient.settings[setting]) as database:
            if database.scalar(text("SHOW transaction_read_only")) == "on":
                yield Finding(f"{service} is read-only.", f"Make it writable, or name the primary in {setting}.")
            for name in DURABILITY:
                if database.scalar(text(f"SHOW {name}")) == "off":
                    yield Finding(f"{service} has {name} off, so a crash can lose mail.", f"Set {name} = on.")
            if not migrations.is_current(database, revisions(service)):
                yield Finding(f"{service} is not migrated for this release.", "Restart Sendy, which migrates it.")
    except DBAPIError as error:
        cause = str(error.orig).splitlines()[0]
        yield Finding(f"{service} cannot be used: {cause}", patient.cure_for_server("postgres", setting))


def kafka(patient: Patient) -> Iterator[Finding]:
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    try:
        problems = asyncio.run(asyncio.wait_for(_problems_of_topics(patient), KAFKA_SECONDS))
    except (KafkaError, OSError) as error:
        problems = [Finding(f"{trouble(error)}: {error!r}", patient.cure_for_server("kafka", "SENDY_KAFKA"))]
    yield from problems or [Finding("It has both topics.")]


async def _problems_of_topics(patient: Patient) -> list[Finding]:
    admin, problems = AIOKafkaAdminClient(**client_options(KafkaSettings())), []
    try:
        await admin.start()
        present = await admin.list_topics()
        for name in (JOB_EVENTS.name, ACCOUNT_EVENTS.name):
            if name not in present:
                cure = f"A running Sendy makes it, if its user may. See {patient.folder.path}/log/intake.log."
                problems.append(Finding(f"The topic {name} is missing.", cure))
                continue
            [topic] = await admin.describe_topics([name])
            [reply] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)])
            config = {entry[0]: entry[1] for resource in reply.resources for entry in resource[4]}
            is_lax = config.get("min.insync.replicas") == "1" or config.get("unclean.leader.election.enable") == "true"
            if len(topic["partitions"][0]["replicas"]) > 2 and is_lax:
                cure = "Give it min.insync.replicas=2 and unclean.leader.election.enable=false."
                problems.append(Finding(f"The topic {name} can lose events with one broker.", cure))
    finally:
        await admin.close()
    return problems


def providers(_: Patient) -> Iterator[Finding]:
    cure = "Check its host, port and password in SENDY_PROVIDERS, and that this machine may connect to that port."
    for result in asyncio.run(check_all(ProviderSettings())):
        yield Finding(f"{result.name}: {result.detail}", "" if result.ok else cure)
