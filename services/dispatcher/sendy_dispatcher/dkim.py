"""DKIM signatures (RFC 6376): rsa-sha256, relaxed/relaxed."""

import base64
import hashlib
import re
from array import array
from collections.abc import Callable, Collection
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import Prehashed
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_private_key

from sendy_common.mail.headers import Field, field_pattern, read_head
from sendy_common.mail.slicing import slices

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
_SEALED_HEADERS = b"from:to:subject:reply-to"


class Key(NamedTuple):
    domain: str
    selector: str
    private_key: rsa.RSAPrivateKey
    previous_selector: str = ""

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
    digest: bytes
    added: bytes

    def sign(self) -> bytes:
        """What goes in front of the message: the finished header, then the added ones."""
        signature = base64.b64encode(self.key.private_key.sign(self.digest, padding.PKCS1v15(), Prehashed(SHA256())))
        lines = b"\r\n ".join(signature[at : at + 72] for at in range(0, len(signature), 72))
        return b"".join((self.header, lines, b"\r\n", self.added))


class Signable:
    """All of a signature that depends only on the message, worked out once for every recipient.

    The message must be as `make_sendable` leaves it. No part of it is kept, and threads may share this.
    """

    def __init__(self, message: bytes, leave_out: Collection[str] = ()) -> None:
        head = read_head(message, max_bytes=len(message))
        self._body_hash = base64.b64encode(_body_hash(message, head.body_start))
        self._digest = hashlib.sha256()
        signed = field_pattern("|".join(sorted(SIGNED_HEADERS.difference(leave_out))))
        self._names = _cover(self._digest.update, signed, head.block)

    def unsigned(self, key: Key, added: bytes = b"") -> Unsigned:
        """`added` is one recipient's own headers, with CRLF line ends, and all are signed. The message must have
        no unsigned header of the same name. There is no time stamp, so every attempt sends the same bytes."""
        digest = self._digest.copy()
        names = self._names + _cover(digest.update, field_pattern(), added) + _SEALED_HEADERS
        header = (
            b"DKIM-Signature: v=1; a=rsa-sha256; c=relaxed/relaxed;\r\n d=%b; s=%b;\r\n h=%b;\r\n bh=%b;\r\n b="
            % (key.domain.encode(), key.selector.encode(), names, self._body_hash)
        )
        digest.update(_relaxed_header(Field("dkim-signature", header)))
        return Unsigned(key, header, digest.digest(), added)


def _cover(update: Callable[[bytes], None], wanted: re.Pattern[bytes], block: bytes) -> bytes:
    """Hashes the wanted fields, and returns their names for `h=`, each with a colon after it."""
    names = bytearray()
    starts = array("I", (match.start() for match in wanted.finditer(block)))
    # 5.4.2: repeated headers are taken from the bottom up.
    for count, start in enumerate(reversed(starts), 1):
        match = wanted.match(block, start)
        assert match
        name = match[1].lower()
        update(_relaxed_header(Field(name.decode(), match[0])) + b"\r\n")
        names += name + (b":" if count % 4 else b":\r\n ")
    return bytes(names)


def _one_space(text: bytes) -> bytes:
    text = text.replace(b"\t", b" ")
    while b"  " in text:  # each round halves every run
        text = text.replace(b"  ", b" ")
    return text


def _relaxed_header(field: Field) -> bytes:
    """3.4.2."""
    return field.name.encode() + b":" + _one_space(field.value)


def _body_hash(message: bytes, start: int) -> bytes:
    """3.4.4. Empty lines count only if text follows them, so the hash is noted wherever text ends."""
    running, at_last_text = hashlib.sha256(), hashlib.sha256()
    for piece in slices(message, start):
        lines = _one_space(piece).replace(b" \r\n", b"\r\n")
        if text := lines.rstrip(b"\r\n"):
            running.update(text)
            at_last_text = running.copy()
            at_last_text.update(b"\r\n")
        running.update(lines[len(text) :])
    return at_last_text.digest()
