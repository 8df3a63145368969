"""A real Postgres with no stack around it, for code that is tested in process."""

import asyncio
import uuid

import psycopg
import pytest

from sendy_deploy import services
from sendy_deploy.local.home import Home
from sendy_deploy.local.postgres import database_url, start_postgres
from sendy_deploy.local.programs import find_programs
from sendy_deploy.local.supervisor import Supervisor


class Postgres:
    def __init__(self, home, programs):
        self.home = home
        self.programs = programs

    def url(self, database):
        return database_url(self.home, database)

    def new_database(self, template="template0"):
        """Returns its URL. The template may be a service's name, for its migrated schema."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    folder = tmp_path_factory.mktemp("postgres")
    server, supervisor = Postgres(Home(folder, free_ports=True), find_programs()), Supervisor(folder)
    with asyncio.Runner() as runner:
        try:
            runner.run(start_postgres(server.home, supervisor, server.programs.postgres_bin))
            for service in services.WITH_DATABASE:
                services.migrate(service, server.url(service))
            yield server
        finally:
            runner.run(supervisor.stop())
