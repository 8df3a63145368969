import os
import re
import socket
import subprocess
from contextlib import contextmanager

import pytest

from sendy_common.runtime.settings import EXIT_BAD_SETTINGS, ServiceSettings, SmtpSettings, load
from sendy_deploy.certificates import write_self_signed
from sendy_deploy.services import SERVICES, WITH_DATABASE, variable
from tests.deploy.settings_reference import CLASSES, reference, required
from tests.support.checkout import ROOT, assert_fresh, run
from tests.support.stack import SENDY, clean_environment

# The clients name Django's settings, and the changelog those that are gone.
NOT_ABOUT_THE_SERVICES = (":!tests", ":!benchmarks", ":!clients", ":!docs/clients.md", ":!CHANGELOG.md")


def refusal(*command, **settings):
    environment = clean_environment() | settings
    result = subprocess.run([*SENDY, *command], env=environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == EXIT_BAD_SETTINGS, result.stderr
    return result.stderr


def test_the_reference_is_what_the_settings_classes_say():
    assert_fresh(ROOT / "docs/settings.md", reference())


def test_every_variable_that_the_code_or_the_docs_name_is_in_the_reference():
    def variables(text):
        return set(re.findall(r"SENDY_[A-Z_]+", text))

    named = variables(run("git", "grep", "-hI", "SENDY_", "--", *NOT_ABOUT_THE_SERVICES, cwd=ROOT))
    known = variables(reference())
    assert [name for name in named - known if not any(each.startswith(name.rstrip("_") + "_") for each in known)] == []


@pytest.mark.slow
@pytest.mark.parametrize("service", SERVICES)
def test_a_service_refuses_to_start_and_names_each_missing_or_bad_setting(service):
    message = refusal("serve", service, SENDY_GRPC_LISTEN="nowhere", SENDY_SERVICE_TOKEN="hunter2")
    assert "SENDY_GRPC_LISTEN: must be host:port" in message
    assert "SENDY_SERVICE_TOKEN: must have at least 24 characters" in message
    assert "hunter2" not in message
    for name in set(required(service)) - {"SENDY_SERVICE_TOKEN"}:
        assert f"{name}: is not set" in message


def test_a_port_that_is_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        message = refusal(
            "serve",
            "smtp-edge",
            SENDY_SERVICE_TOKEN="secret" * 4,
            SENDY_INTAKE_ADDRESS="127.0.0.1:9",
            SENDY_SMTP_ALLOW_CLEARTEXT="true",
            SENDY_GRPC_LISTEN=f"127.0.0.1:{taken.getsockname()[1]}",
        )
    assert "SENDY_GRPC_LISTEN: cannot listen there: Address already in use" in message


def test_settings_are_read_as_people_write_them(monkeypatch):
    written = {"SENDY_SERVICE_TOKEN": "secret" * 4 + "\n", "SENDY_LOG_LEVEL": "DEBUG", "SENDY_METRICS_LISTEN": ""}
    monkeypatch.setattr("os.environ", written)
    settings = load(ServiceSettings)
    assert settings.service_token.get_secret_value() == "secret" * 4
    assert (settings.log_level, settings.metrics_listen) == ("debug", None)


def test_envoy_config_names_each_missing_setting():
    message = refusal("envoy-config")
    assert all(f"{name}: is not set" in message for name in required("envoy-config"))


def test_migrate_names_each_missing_or_bad_url():
    message = refusal("migrate", SENDY_INTAKE_DATABASE_URL="mysql://me:hunter2@127.0.0.1:9/intake")
    assert "hunter2" not in message
    assert all(variable(service, "DATABASE_URL") in message for service in WITH_DATABASE)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"TLS_CERT": __file__}, "set all or none of SENDY_TLS_CERT, SENDY_TLS_KEY"),
        ({"TLS_CERT": __file__, "TLS_KEY": __file__}, "SENDY_TLS_CERT and SENDY_TLS_KEY are not a PEM"),
        ({"MTLS_CERT": "/no/such/file"}, "SENDY_MTLS_CERT: cannot read the file: No such file"),
        ({"PROVIDER_CA": "/"}, "SENDY_PROVIDER_CA: cannot read the file: Is a directory"),
        ({"MTLS_CA": __file__}, "SENDY_MTLS_CA: must hold PEM certificates"),
        ({"KAFKA_TLS": "true", "KAFKA_CA": __file__}, "SENDY_KAFKA_CA: must hold PEM certificates"),
        ({"KAFKA_USERNAME": "sendy"}, "set all or none of SENDY_KAFKA_SASL_MECHANISM"),
        ({"KAFKA_SASL_MECHANISM": "PLAIN", "KAFKA_USERNAME": "a", "KAFKA_PASSWORD": "b"}, "network in the clear"),
        ({"INTAKE_ADDRESS": "intake:port"}, "SENDY_INTAKE_ADDRESS: must be host:port"),
        ({"RETRY_BASE_SECONDS": "0"}, "SENDY_RETRY_BASE_SECONDS: Input should be greater than 0"),
    ],
)
def test_a_bad_setting_is_explained(settings, complaint, monkeypatch, capsys):
    good = dict.fromkeys(required("dispatcher"), "a-host-name-as-long-as-a-secret:1") | {"SENDY_PROVIDERS": "smtp://a"}
    monkeypatch.setattr("os.environ", good | {f"SENDY_{name}": value for name, value in settings.items()})
    with pytest.raises(SystemExit):
        load(CLASSES["dispatcher"])
    assert complaint in capsys.readouterr().err


@contextmanager
def without_roots_rights():
    before = os.geteuid()
    os.seteuid(before or 65534)
    try:
        yield
    finally:
        os.seteuid(before)


@pytest.mark.parametrize("closed", [".", "tls.crt"], ids=["folder", "file"])
@pytest.mark.parametrize(
    ("process", "name", "value"),
    [
        *(("dispatcher", name, "{}") for name in ("TLS_CERT", "TLS_KEY", "MTLS_CA", "KAFKA_CA", "PROVIDER_CA")),
        ("envoy-config", "MTLS_KEY", "{}"),
        ("billing", "BILLING_DATABASE_URL", "postgresql://db.example.com/billing?sslmode=verify-full&sslrootcert={}"),
    ],
)
def test_a_file_that_may_not_be_read_is_a_bad_setting(process, name, value, closed, tmp_path, monkeypatch, capsys):
    write_self_signed(tmp_path / "tls.crt", tmp_path / "tls.key")
    monkeypatch.setattr("os.environ", {f"SENDY_{name}": value.format(tmp_path / "tls.crt")})
    (tmp_path / closed).chmod(0)
    with pytest.raises(SystemExit) as ending, without_roots_rights():
        load(CLASSES[process])
    tmp_path.chmod(0o700)
    assert ending.value.code == EXIT_BAD_SETTINGS
    assert re.search(f"SENDY_{name}: cannot read .*: Permission denied", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("machine", "greeting"),
    [("mail.example.com", "mail.example.com"), ("pod-7", "[192.0.2.7]"), ("localhost.localdomain", "[127.0.0.1]")],
)
def test_the_default_name_in_smtp_is_a_full_name_or_an_address(machine, greeting, monkeypatch):
    monkeypatch.setattr("os.environ", {})
    monkeypatch.setattr("socket.getfqdn", lambda: machine)
    monkeypatch.setattr("socket.gethostbyname", lambda _: "192.0.2.7")
    assert load(SmtpSettings).hostname == greeting
