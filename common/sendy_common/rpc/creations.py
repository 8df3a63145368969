"""Makes a request that creates something safe to repeat, with nothing stored but the thing itself.

The new thing's id and secret are derived from the request's `Sendy-Request-Id`, its content and the caller's key. So a
repeat finds the row that the first request made, and can show the secret again although only its hash is kept.
"""

import hmac
import re
import secrets
import time
import uuid
from typing import NamedTuple

from google.protobuf.message import Message

from sendy_common.errors import bad_field, invalid
from sendy_common.fields import new_id
from sendy_common.rpc.auth import Caller

REQUEST_ID_HEADER = "sendy-request-id"
# After this long a request id is refused, so that it cannot bring back a secret.
MAX_AGE_SECONDS = 24 * 3600
MAX_CLOCK_SKEW_SECONDS = 300

_REQUEST_ID = re.compile(r"(\d{1,13})\.[0-9a-fA-F]{32}", re.ASCII)


class Creation(NamedTuple):
    id: str
    secret: bytes  # 32 of them


def creation(request: Message, caller: Caller) -> Creation:
    request_id = caller.headers.get(REQUEST_ID_HEADER)
    if request_id is None:
        return Creation(new_id(), secrets.token_bytes(32))
    if not (parts := _REQUEST_ID.fullmatch(request_id)):
        raise bad_field("Sendy-Request-Id", "must be the Unix time in milliseconds, a dot, and 32 random hex digits.")
    made_ms = int(parts[1])
    if not -MAX_CLOCK_SKEW_SECONDS <= time.time() - made_ms / 1000 <= MAX_AGE_SECONDS:
        raise invalid("This request is over a day old, or dated in the future, so nothing was made. Send a new one.")
    content = f"{request_id} {request.DESCRIPTOR.full_name} ".encode() + request.SerializeToString(deterministic=True)
    derived = hmac.digest(caller.headers["authorization"].encode(), content, "sha512")
    return Creation(_uuid7(made_ms, derived[32:42]), derived[:32])


def _uuid7(time_ms: int, random: bytes) -> str:
    """RFC 9562, section 5.7."""
    octets = bytearray(time_ms.to_bytes(6) + random)
    octets[6] = 0x70 | octets[6] & 0x0F
    octets[8] = 0x80 | octets[8] & 0x3F
    return str(uuid.UUID(bytes=bytes(octets)))
