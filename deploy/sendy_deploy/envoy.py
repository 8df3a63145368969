"""Writes Envoy's config. Its routes come from the protos, so an internal service can never get one."""

import base64
import ipaddress
from importlib.resources import files
from typing import Any

import jinja2
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from pydantic import Field

from sendy.common.v1.options_pb2 import AUDIENCE_OPERATOR
from sendy_common import api
from sendy_common.channels import MUTUAL_TLS_NAME
from sendy_common.limits import MAX_MESSAGE_BYTES
from sendy_common.settings import (
    BillingAddress,
    HostPort,
    HostPorts,
    IntakeAddress,
    MutualTlsSettings,
    PublicTlsSettings,
    SuppressionAddress,
    WebhooksAddress,
    split_host_port,
)

# Requests above this get their own connection to intake, and only a few may be there at once.
LARGE_REQUEST_BYTES = 1024 * 1024
LARGE_REQUESTS_AT_ONCE = 4


class Settings(
    IntakeAddress, BillingAddress, SuppressionAddress, WebhooksAddress, PublicTlsSettings, MutualTlsSettings
):
    dispatcher_address: HostPorts = Field(description="Where the dispatcher's replicas are.")
    console_address: HostPorts = Field(description="Where the console's replicas serve accounts' pages.")
    console_admin_address: HostPorts = Field(description="Where they serve the operator's pages.")
    envoy_api_listen: HostPort = Field("0.0.0.0:8080", description="The public listener.")
    envoy_admin_listen: HostPort = Field("127.0.0.1:8081", description="The operator's listener.")
    envoy_console_listen: HostPort = Field("0.0.0.0:8082", description="The listener for accounts' pages.")


def render(settings: Settings) -> str:
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["host_port"] = split_host_port
    template = environment.from_string((files("sendy_deploy") / "envoy.yaml.j2").read_text())
    grpc_owners = ("intake", "billing", "suppression", "webhooks", "dispatcher")
    return template.render(
        settings=settings,
        public=[_routing(service) for service in api.services(*api.PUBLIC)],
        operator=[_routing(service) for service in api.services(AUDIENCE_OPERATOR)],
        upstreams={
            name: _upstream(getattr(settings, f"{name}_address")) for name in (*grpc_owners, "console", "console_admin")
        },
        grpc_owners=grpc_owners,
        descriptors=_descriptors(),
        max_request_bytes=MAX_MESSAGE_BYTES,
        large_request_bytes=LARGE_REQUEST_BYTES,
        large_requests_at_once=LARGE_REQUESTS_AT_ONCE,
        mutual_tls_name=MUTUAL_TLS_NAME,
    )


def _routing(service: ServiceDescriptor) -> dict[str, Any]:
    submitting = [method.name for method in service.methods if api.submits(method)]
    return {"name": service.full_name, "owner": api.owner(service), "submitting": submitting}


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
    return base64.b64encode(descriptors.SerializeToString()).decode()
