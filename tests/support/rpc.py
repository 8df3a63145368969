"""Plain gRPC clients."""

import grpc
from google.rpc import error_details_pb2, status_pb2


def channel(port):
    return grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])


def bearer(key):
    return [("authorization", f"Bearer {key}")]


def reason_of(error):
    status = status_pb2.Status.FromString(dict(error.trailing_metadata())["grpc-status-details-bin"])
    info = error_details_pb2.ErrorInfo()
    assert status.details[0].Unpack(info)
    return info.reason
