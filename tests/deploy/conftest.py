import pytest

from tests.deploy.production import Servers


@pytest.fixture(scope="package")
def servers(tmp_path_factory):
    servers = Servers(tmp_path_factory.mktemp("servers"))
    with servers.runner:
        try:
            servers.runner.run(servers.start())
            yield servers
        finally:
            servers.runner.run(servers.supervisor.stop())
