"""Settings that several services share. Each is a `SENDY_*` environment variable."""

import ipaddress
import json
import re
import smtplib
import ssl
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn, Self, TypeVar
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError, create_model, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from sendy_common.runtime.certificates import renewing_context

EXIT_BAD_SETTINGS = 78  # EX_CONFIG in sysexits.h
MIN_SECRET_LENGTH = 24


def split_host_port(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        url = urlsplit(f"//{address.strip()}")
        if url.hostname and url.port and not url.path:
            return url.hostname, url.port
    raise ValueError("must be host:port")


def is_loopback(host: str) -> bool:
    """By how it is written. What another name resolves to can change."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def _check_host_port(address: str) -> str:
    split_host_port(address)
    return address.strip()


def _check_host_ports(addresses: str) -> str:
    return ",".join(map(_check_host_port, addresses.split(",")))


def _check_database_url(url: SecretStr) -> SecretStr:
    with suppress(ValueError):  # its text could quote a piece of the password
        parts = urlsplit(url.get_secret_value())
        if parts.scheme in ("postgresql", "postgres") and ("," in parts.netloc or parts.port != 0):
            return url
    raise ValueError("must look like postgresql://user:password@host:5432/database. Percent-encode a password")


def _check_database_files(url: SecretStr) -> SecretStr:
    options = dict(parse_qsl(urlsplit(url.get_secret_value()).query))
    for name in ("sslrootcert", "sslcert", "sslkey"):
        if options.get(name, "system") != "system" and options.get("sslmode") != "disable":
            _check_readable(Path(options[name]), f"its {name}")
    return url


def _check_readable(path: Path, what: str = "the file") -> Path:
    try:
        path.open("rb").close()
    except OSError as error:
        raise ValueError(f"cannot read {what}: {error.strerror}") from None
    return path


def _check_public_url(url: str) -> str:
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./~-]*)?", url, re.ASCII):
        raise ValueError("must look like https://mail.example.com")
    return url.rstrip("/")


def _check_secret(secret: SecretStr) -> SecretStr:
    if len(secret.get_secret_value()) < MIN_SECRET_LENGTH:
        raise ValueError(f"must have at least {MIN_SECRET_LENGTH} characters")
    return secret


def _split_secrets(text: object) -> object:
    if not isinstance(text, str):
        return text
    with suppress(ValueError):  # the way to write a secret that has a comma in it
        if isinstance(listed := json.loads(text), list):
            return listed
    return [each.strip() for each in re.split(r"[,\n]", text) if each.strip()]


def _check_ca_file(path: Path) -> Path:
    try:
        ssl.create_default_context(cafile=path)
    except OSError:
        raise ValueError("must hold PEM certificates") from None
    return path


HostPort = Annotated[str, AfterValidator(_check_host_port)]
HostPorts = Annotated[str, AfterValidator(_check_host_ports)]
DatabaseUrl = Annotated[SecretStr, AfterValidator(_check_database_url), AfterValidator(_check_database_files)]
Secret = Annotated[SecretStr, AfterValidator(_check_secret)]
Secrets = Annotated[list[Secret], NoDecode, BeforeValidator(_split_secrets)]
ReadableFile = Annotated[Path, AfterValidator(_check_readable)]
CaFile = Annotated[ReadableFile, AfterValidator(_check_ca_file)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Days = Annotated[float, Field(ge=0, le=36500)]


class Settings(BaseSettings):
    # A secret that was read from a file often ends in a line break.
    model_config = SettingsConfigDict(env_prefix="SENDY_", env_ignore_empty=True, str_strip_whitespace=True)

    def require_together(self, *names: str) -> None:
        if len({getattr(self, name) is None for name in names}) > 1:
            raise ValueError(f"set all or none of {', '.join(f'SENDY_{name.upper()}' for name in names)}")


class MutualTlsSettings(Settings):
    mtls_ca: CaFile | None = Field(None, description="CA file. Turns on mutual TLS between all parts.")
    mtls_cert: ReadableFile | None = Field(None, description="This process's certificate for mutual TLS.")
    mtls_key: ReadableFile | None = Field(None, description="The key of that certificate.")

    @model_validator(mode="after")
    def _check_mutual_tls(self) -> Self:
        self.require_together("mtls_ca", "mtls_cert", "mtls_key")
        _server_context("SENDY_MTLS", self.mtls_cert, self.mtls_key)
        return self


class PublicTlsSettings(Settings):
    tls_cert: ReadableFile | None = Field(None, description="Certificate chain for the public listeners.")
    tls_key: ReadableFile | None = Field(None, description="The key of that certificate.")

    @model_validator(mode="after")
    def _check_public_tls(self) -> Self:
        self.require_together("tls_cert", "tls_key")
        self.tls_context()
        return self

    def tls_context(self) -> ssl.SSLContext | None:
        return _server_context("SENDY_TLS", self.tls_cert, self.tls_key)


def _server_context(prefix: str, cert: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if cert is None or key is None:
        return None
    try:
        return renewing_context(cert, key)
    except OSError as error:
        raise ValueError(f"{prefix}_CERT and {prefix}_KEY are not a PEM certificate and its unencrypted key") from error


class ServiceSettings(MutualTlsSettings):
    service_token: Secret = Field(description="Proves one service to another. The same everywhere.")
    service_token_old: Secrets = Field([], description="Other tokens that are still honoured, comma-separated.")
    grpc_listen: HostPort = Field("127.0.0.1:50051", description="Where this process serves gRPC.")
    metrics_listen: HostPort | None = Field(None, description="Where this process serves `/metrics`.")
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = Field(
        "info", description="The least to log."
    )


class OldAdminKeySettings(Settings):
    admin_key_old: Secrets = Field([], description="Other operator's keys that are still honoured, comma-separated.")


class AdminKeySettings(OldAdminKeySettings):
    admin_key: Secret = Field(description="The operator's key.")


class SecretKeySettings(Settings):
    secret_key: Secret = Field(
        description="Encrypts bodies, DKIM keys and webhook secrets. Signs return addresses, links and cookies."
    )
    secret_key_old: Secrets = Field(
        [], description="Other secret keys, comma-separated. What they encrypted or signed is still honoured."
    )

    @property
    def secret_keys(self) -> tuple[SecretStr, ...]:
        """The first encrypts and signs. Any of them opens and verifies."""
        return self.secret_key, *self.secret_key_old


class PublicUrlSettings(Settings):
    public_url: Annotated[str, AfterValidator(_check_public_url)] | None = Field(
        None, description="Where recipients reach the public listener, for unsubscribe links. Bulk streams need it."
    )


class RetrySettings(Settings):
    retry_base_seconds: Seconds = Field(5, description="The first retry delay. It triples, up to 6 hours.")


def _own_name() -> str:
    """The machine's full name, or else its address in brackets (RFC 5321, 4.1.4). Relays refuse a bare name."""
    name = smtplib.SMTP().local_hostname
    return "[127.0.0.1]" if name.startswith("localhost") else name


class SmtpSettings(Settings):
    hostname: str = Field(
        default_factory=_own_name,
        pattern=r"^([\w.-]+|\[[\w.:]+\])$",
        description="The name that Sendy gives in SMTP. By default the machine's full name, or else its address.",
    )
    smtp_timeout_seconds: Seconds = Field(120, description="How long an SMTP client may stall.")
    smtp_max_connections: int = Field(1000, ge=1, description="Open SMTP connections for each process.")


class IntakeAddress(Settings):
    intake_address: HostPorts = Field(description="Where intake's replicas are.")


class BillingAddress(Settings):
    billing_address: HostPorts = Field(description="Where billing's replicas are.")


class SuppressionAddress(Settings):
    suppression_address: HostPorts = Field(description="Where suppression's replicas are.")


class WebhooksAddress(Settings):
    webhooks_address: HostPorts = Field(description="Where the webhook service's replicas are.")


class KafkaSettings(Settings):
    kafka: HostPorts = Field(description="Bootstrap brokers.")
    kafka_tls: bool = Field(False, description="Connect to Kafka over TLS.")
    kafka_ca: CaFile | None = Field(None, description="CA file for Kafka, in place of the system's.")
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = Field(
        None, description="Log in to Kafka with this mechanism."
    )
    kafka_username: str | None = Field(None, description="SASL user name.")
    kafka_password: SecretStr | None = Field(None, description="SASL password.")
    kafka_allow_cleartext: bool = Field(False, description="Allow a PLAIN login without TLS beyond loopback.")
    kafka_partitions: int = Field(4, ge=1, description="Partitions, if Sendy has to create the topic.")

    @model_validator(mode="after")
    def _check_kafka(self) -> Self:
        self.require_together("kafka_sasl_mechanism", "kafka_username", "kafka_password")
        if self.kafka_ca and not self.kafka_tls:
            raise ValueError("SENDY_KAFKA_CA needs SENDY_KAFKA_TLS=true")
        is_local = all(is_loopback(split_host_port(broker)[0]) for broker in self.kafka.split(","))
        if self.kafka_sasl_mechanism == "PLAIN" and not (self.kafka_tls or is_local or self.kafka_allow_cleartext):
            raise ValueError(
                "SENDY_KAFKA_PASSWORD would cross the network in the clear. Set SENDY_KAFKA_TLS=true, or use SCRAM,"
                " or set SENDY_KAFKA_ALLOW_CLEARTEXT=true"
            )
        return self


AnySettings = TypeVar("AnySettings", bound=Settings)


def load(kind: type[AnySettings]) -> AnySettings:
    """Reads the environment, or exits naming each bad setting. Values are never shown: some are secret."""
    try:
        return kind()
    except ValidationError as error:
        refuse(*problems_in(error))


def problems_in(error: ValidationError) -> list[str]:
    problems = []
    for problem in error.errors():
        name = f"SENDY_{str(problem['loc'][0]).upper()}: " if problem["loc"] else ""
        reason = "is not set" if problem["type"] == "missing" else problem["msg"]
        problems.append(name + reason.removeprefix("Value error, "))
    return problems


def refuse(*problems: str) -> NoReturn:
    for problem in problems:
        print(f"Bad setting: {problem}", file=sys.stderr)
    sys.exit(EXIT_BAD_SETTINGS)


def database_urls(services: Sequence[str]) -> dict[str, str]:
    """By service, for a command that needs no other setting."""
    fields: dict[str, Any] = {f"{name}_database_url": DatabaseUrl for name in services}
    urls = load(create_model("DatabaseUrls", __base__=Settings, **fields))
    return {name: url.get_secret_value() for name, (_, url) in zip(services, urls, strict=True)}
