"""The form in which a message is stored, so that a dump of the database holds no reset link.

Each has a random key, which is sealed under SENDY_SECRET_KEY, so a rotation rewrites keys and no bodies. The cipher is
AES-CTR, which can be read from any offset. It hides the text, and does not guard against one who can write to Postgres.
"""

import secrets
from collections.abc import Iterator

from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from isal import isal_zlib

from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_common.secrets.sealing import Sealer

_KEY_BYTES = 32
_BLOCK_BYTES = 16
_DEFLATED = b"z"  # follows the key of a body that is compressed


class SealedBody:
    """A large message is not compressed, since it is read a piece at a time, and is mostly attachments."""

    def __init__(self, sealer: Sealer, content: bytes) -> None:
        self._key = secrets.token_bytes(_KEY_BYTES)
        small = len(content) <= LARGE_MESSAGE_BYTES
        self._packed = isal_zlib.compress(content) if small else content
        self.sealed_key = sealer.encrypt(self._key + (_DEFLATED if small else b""))
        self.size_bytes = len(self._packed)

    def whole(self) -> bytes:
        return _stream(self._key, 0).update(self._packed)

    def slices(self, size_bytes: int) -> Iterator[bytes]:
        stream = _stream(self._key, 0)
        for start in range(0, self.size_bytes, size_bytes):
            yield stream.update(self._packed[start : start + size_bytes])


def unseal(sealer: Sealer, sealed_key: bytes | None, stored: bytes, offset: int = 0) -> bytes:
    """Opens what is stored from `offset` on, or just the start of that. Raises `InvalidToken` if no key fits."""
    if sealed_key is None or not stored:
        return stored
    opened = sealer.decrypt(sealed_key)
    packed = _stream(opened[:_KEY_BYTES], offset).update(stored)
    return isal_zlib.decompressobj().decompress(packed) if opened[_KEY_BYTES:] == _DEFLATED else packed


def _stream(key: bytes, offset: int) -> CipherContext:
    block, into_block = divmod(offset, _BLOCK_BYTES)
    stream = Cipher(algorithms.AES(key), modes.CTR(block.to_bytes(_BLOCK_BYTES))).encryptor()
    stream.update(bytes(into_block))
    return stream
