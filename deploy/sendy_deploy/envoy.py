"""Writes Envoy's config. Its routes come from the protos, so an internal service can never get one."""

import base64
import ipaddress
import json
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

import jinja2
from google.api.httpbody_pb2 import HttpBody
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from pydantic import Field, model_validator

from sendy.common.v1.json_pb2 import JsonEnvelope
from sendy.common.v1.options_pb2 import AUDIENCE_ANYONE, AUDIENCE_OPERATOR
from sendy_common.fields.limits import MAX_KEYLESS_BYTES, MAX_MESSAGE_BYTES
from sendy_common.rpc import api
from sendy_common.rpc.call_quotas import LARGE_REQUEST_BYTES, MAX_CALLS, MAX_LARGE_CALLS
from sendy_common.rpc.channels import MUTUAL_TLS_NAME
from sendy_common.rpc.json_body.values import A_TIME
from sendy_common.runtime.settings import (
    BillingAddress,
    HostPort,
    HostPorts,
    IntakeAddress,
    MutualTlsSettings,
    PublicTlsSettings,
    SuppressionAddress,
    WebhooksAddress,
    is_loopback,
    split_host_port,
)
from sendy_common.secrets import tracking_links, unsubscribe_links


class Settings(
    IntakeAddress, BillingAddress, SuppressionAddress, WebhooksAddress, PublicTlsSettings, MutualTlsSettings
):
    dispatcher_address: HostPorts = Field(description="Where the dispatcher's replicas are.")
    console_address: HostPorts = Field(description="Where the console's replicas serve accounts' pages.")
    console_admin_address: HostPorts = Field(description="Where they serve the operator's pages.")
    envoy_api_listen: HostPort = Field("0.0.0.0:8080", description="The public listener.")
    envoy_admin_listen: HostPort = Field("127.0.0.1:8081", description="The operator's listener.")
    envoy_console_listen: HostPort = Field("0.0.0.0:8082", description="The listener for accounts' pages.")
    envoy_admin_tls: bool = Field(True, description="Whether the operator's listener uses the certificate too.")
    http_allow_cleartext: bool = Field(
        False, description="Serve plain HTTP beyond loopback, as behind a proxy that ends TLS."
    )

    @model_validator(mode="after")
    def _check_cleartext(self) -> Self:
        exposed = [
            f"SENDY_{name.upper()}"
            for name in ("envoy_api_listen", "envoy_admin_listen", "envoy_console_listen")
            if not is_loopback(split_host_port(getattr(self, name))[0])
            and not (self.tls_cert and (self.envoy_admin_tls or name != "envoy_admin_listen"))
        ]
        if exposed and not self.http_allow_cleartext:
            raise ValueError(
                f"keys would cross the network in the clear to {' and '.join(exposed)}. Set SENDY_TLS_CERT and"
                " SENDY_TLS_KEY, or listen on 127.0.0.1, or, behind a proxy that ends TLS, set"
                " SENDY_HTTP_ALLOW_CLEARTEXT=true"
            )
        return self


def write(settings: Settings, output: Path) -> None:
    """With a second file beside it, since Envoy reads a certificate again only if another file names it."""
    certificate_file = output.absolute().with_suffix(".certificate.json")
    if settings.tls_cert and settings.tls_key:
        pair = {"certificate_chain": settings.tls_cert, "private_key": settings.tls_key}
        secret = {
            "@type": "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret",
            "name": "public",
            "tls_certificate": {part: {"filename": str(path.absolute())} for part, path in pair.items()},
        }
        certificate_file.write_text(json.dumps({"resources": [secret]}))
    output.write_text(render(settings, certificate_file))


def render(settings: Settings, certificate_file: Path | None = None) -> str:
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["host_port"] = split_host_port
    template = environment.from_string((files("sendy_deploy") / "envoy.yaml.j2").read_text())
    grpc_owners = ("intake", "billing", "suppression", "webhooks", "dispatcher")
    return template.render(
        settings=settings,
        certificate_file=certificate_file,
        public=[_routing(service) for service in api.services(*api.PUBLIC)],
        operator=[_routing(service) for service in api.services(AUDIENCE_OPERATOR)],
        upstreams={
            name: _upstream(getattr(settings, f"{name}_address")) for name in (*grpc_owners, "console", "console_admin")
        },
        grpc_owners=grpc_owners,
        descriptors=_descriptors(),
        a_time=A_TIME,
        max_request_bytes=MAX_MESSAGE_BYTES,
        max_keyless_bytes=MAX_KEYLESS_BYTES,
        large_request_bytes=LARGE_REQUEST_BYTES,
        # Envoy does not know accounts, so it lets through all that the services share out among them.
        large_requests_at_once=MAX_LARGE_CALLS,
        requests_at_once=2 * MAX_CALLS,
        mutual_tls_name=MUTUAL_TLS_NAME,
        link_paths={"unsubscribe": unsubscribe_links.PATH, "tracking": tracking_links.PATH},
    )


def _routing(service: ServiceDescriptor) -> dict[str, Any]:
    submitting = [name for method in service.methods if api.submits(method) for name in api.wire_names(method)]
    keyless = api.audience(service) == AUDIENCE_ANYONE
    return {"name": service.full_name, "owner": api.owner(service), "submitting": submitting, "keyless": keyless}


def _upstream(addresses: str) -> dict[str, Any]:
    replicas = [split_host_port(address) for address in addresses.split(",")]
    try:
        for host, _ in replicas:
            ipaddress.ip_address(host)
    except ValueError:
        return {"type": "STRICT_DNS", "replicas": replicas}
    return {"type": "STATIC", "replicas": replicas}


def _descriptors() -> str:
    """Inline and without comments, so that the config is one small file."""
    descriptors = FileDescriptorSet.FromString(api.descriptor_set())
    for file in descriptors.file:
        file.ClearField("source_code_info")
    files = {file.name: file for file in descriptors.file}
    for service in api.services(*api.PUBLIC, AUDIENCE_OPERATOR):
        for method in filter(api.json_twin, service.methods):
            _hand_body_over(files, method)
    # A file must come after those that it imports, and ours may now import one more.
    ordered = FileDescriptorSet(file=sorted(descriptors.file, key=lambda file: file.name.startswith("sendy/")))
    return base64.b64encode(ordered.SerializeToString()).decode()


def _hand_body_over(files: dict[str, FileDescriptorProto], method: MethodDescriptor) -> None:
    """Gives the method's route to its JSON twin, whose body the transcoder passes on as it came."""
    [envelope] = JsonEnvelope.DESCRIPTOR.fields
    request_file = files[method.input_type.file.name]
    [request] = (each for each in request_file.message_type if each.name == method.input_type.name)
    if all(field.name != envelope.name for field in request.field):
        request.field.add(name=envelope.name, number=envelope.number, type_name=f".{HttpBody.DESCRIPTOR.full_name}")
    if HttpBody.DESCRIPTOR.file.name not in request_file.dependency:
        request_file.dependency.append(HttpBody.DESCRIPTOR.file.name)

    owner = method.containing_service
    [service] = (each for each in files[owner.file.name].service if each.name == owner.name)
    twin = service.method[method.index]
    twin.name = api.json_twin(method)
    twin.options.Extensions[api.HTTP_RULE].body = envelope.name
