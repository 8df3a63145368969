"""Reads a JSON body in process, as a service does when Envoy hands it over."""

import json

from sendy.common.v1.json_pb2 import JsonEnvelope
from sendy.intake.v1 import admin_pb2, emails_pb2
from sendy_common.rpc.json_body.requests import MAX_STEPS, read_now

_EMAILS = emails_pb2.DESCRIPTOR.services_by_name["EmailService"].methods_by_name
SEND, BATCH = _EMAILS["SendEmail"], _EMAILS["SendBatch"]
UPDATE_ACCOUNT = admin_pb2.DESCRIPTOR.services_by_name["AccountAdminService"].methods_by_name["UpdateAccount"]


def envelope(body):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return JsonEnvelope(json_body={"data": data}).SerializeToString()


def read(body, method=SEND):
    """Returns the request and the faults of its emails."""
    return read_now(method, envelope(body), MAX_STEPS)
