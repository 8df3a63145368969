import pytest
from pydantic import TypeAdapter

from sendy_deploy.machine.folder import admin_url


@pytest.mark.parametrize("written", ["false", "False", "F", "0", "no", "n", "OFF", "true", "1", "yes", "on"])
def test_the_command_reads_the_admin_listeners_tls_as_envoy_does(written):
    settings = {"SENDY_ENVOY_ADMIN_TLS": written, "SENDY_ENVOY_ADMIN_LISTEN": "127.0.0.1:8081"}
    has_tls = TypeAdapter(bool).validate_python(written)
    assert admin_url(settings) == ("https://localhost:8081" if has_tls else "http://127.0.0.1:8081")
