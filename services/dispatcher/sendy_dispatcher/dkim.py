"""DKIM signatures (RFC 6376): rsa-sha256, relaxed/relaxed."""

import base64
import hashlib
import re
from collections.abc import Collection
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_private_key

from sendy_common.mail.headers import Field, read_head

SIGNED_HEADERS = frozenset(
    [
        "from",
        "sender",
        "reply-to",
        "to",
        "cc",
        "subject",
        "date",
        "message-id",
        "in-reply-to",
        "references",
        "mime-version",
        "content-type",
        "content-transfer-encoding",
        "list-id",
        "list-unsubscribe",
        "list-unsubscribe-post",
    ]
)
# RFC 6376 8.15: naming a header once more than it occurs means that nobody can add another.
_SEALED_HEADERS = ["from", "to", "subject", "reply-to"]
_SPACES = re.compile(rb"  +")


class Key(NamedTuple):
    domain: str
    selector: str
    private_key: rsa.RSAPrivateKey

    @classmethod
    def load(cls, domain: str, selector: str, der: bytes) -> "Key":
        # We made this key and stored it authenticated, and checking it again takes a hundred signatures' time.
        private_key = load_der_private_key(der, None, unsafe_skip_rsa_key_validation=True)
        assert isinstance(private_key, rsa.RSAPrivateKey)
        return cls(domain, selector, private_key)


class Unsigned(NamedTuple):
    """A signature that lacks only its RSA step, which is most of the work and needs no interpreter."""

    key: Key
    header: bytes
    covered: bytes

    def sign(self) -> bytes:
        """The finished header."""
        signature = base64.b64encode(self.key.private_key.sign(self.covered, padding.PKCS1v15(), SHA256()))
        return self.header + b"\r\n ".join(signature[at : at + 72] for at in range(0, len(signature), 72)) + b"\r\n"


def prepare(message: bytes, key: Key, leave_out: Collection[str] = ()) -> Unsigned:
    """For a message with CRLF line ends. It has no time stamp, so every attempt sends the same bytes."""
    head = read_head(message, max_bytes=len(message))
    # 5.4.2: repeated headers are taken from the bottom up.
    fields = [each for each in reversed(head.fields) if each.name in SIGNED_HEADERS and each.name not in leave_out]
    names = [field.name for field in fields] + _SEALED_HEADERS
    body_hash = base64.b64encode(hashlib.sha256(_relaxed_body(message[head.body_start :])).digest()).decode()
    listed = ":\r\n ".join(":".join(names[at : at + 4]) for at in range(0, len(names), 4))
    unsigned = (
        f"DKIM-Signature: v=1; a=rsa-sha256; c=relaxed/relaxed;\r\n d={key.domain}; s={key.selector};\r\n "
        f"h={listed};\r\n bh={body_hash};\r\n b="
    ).encode()
    return Unsigned(key, unsigned, b"\r\n".join(map(_relaxed_header, [*fields, Field("dkim-signature", unsigned)])))


def _one_space(text: bytes) -> bytes:
    text = text.replace(b"\t", b" ")
    return _SPACES.sub(b" ", text) if b"  " in text else text


def _relaxed_header(field: Field) -> bytes:
    """3.4.2."""
    return field.name.encode() + b":" + _one_space(field.value)


def _relaxed_body(body: bytes) -> bytes:
    """3.4.4."""
    body = _one_space(body).replace(b" \r\n", b"\r\n").rstrip(b"\r\n")
    return body + b"\r\n" if body else b""
