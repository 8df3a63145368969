"""Opens what Envoy hands over, on the event loop if that is quick and in a thread if not."""

from contextlib import suppress
from functools import partial

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from sendy.common.v1.json_pb2 import JsonEnvelope
from sendy_common.errors import invalid
from sendy_common.fairness.off_loop import OffLoop
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_common.rpc.json_body.reader import Faults, read_into
from sendy_common.rpc.json_body.syntax import Budget, OutOfSteps

QUICK_STEPS = 500
MAX_STEPS = 2_000_000  # above what a batch needs that is at every limit

_off_loop = OffLoop("json")


async def read_request(method: MethodDescriptor, raw: bytes, account_id: str) -> tuple[Message, Faults]:
    if len(raw) <= LARGE_MESSAGE_BYTES:
        with suppress(OutOfSteps):
            return read_now(method, raw, QUICK_STEPS)
    try:
        return await _off_loop.run(account_id, partial(read_now, method, raw, MAX_STEPS))
    except OutOfSteps:
        raise invalid("The body has too many values. Send less.") from None


def read_now(method: MethodDescriptor, raw: bytes, steps: int) -> tuple[Message, Faults]:
    envelope = JsonEnvelope.FromString(raw)
    data = envelope.json_body.data
    envelope.ClearField("json_body")
    request = GetMessageClass(method.input_type).FromString(envelope.SerializeToString())
    del envelope  # only now is its copy of the body freed
    return request, read_into(request, method, data, Budget(steps))
