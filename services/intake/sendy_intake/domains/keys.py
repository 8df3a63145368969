"""Makes DKIM keys, and reads those that users bring. No error here quotes what was given, since it may be the key."""

import base64
import re
import secrets
from dataclasses import dataclass, field

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_der_private_key,
)

from sendy_common.errors import SendyError, bad_field, invalid
from sendy_common.secrets.sealing import Sealer
from sendy_intake.domains.store import DkimKey

# RFC 8301 3.2: signers should use at least the first, and verifiers need not take more than the second.
MIN_BITS, MAX_BITS = 2048, 4096
MAX_KEY_CHARACTERS = 20_000
MAX_SELECTOR_CHARACTERS = 63  # SES takes no more
# Beyond these, each signature would cost several times what it should.
_MAX_EXPONENT = 2**32 + 1
_MAX_IMBALANCE_BITS = 128

_SELECTOR = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_PEM = re.compile(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----([^-]*)-----END ")
# Line breaks too that were escaped once too often, as in an environment variable.
_FILLER = re.compile(r"\\[rn]|[\s\ufeff]")


@dataclass(frozen=True)
class BroughtKey:
    selector: str
    text: str = field(repr=False)
    field_name: str


def brought_key(domain: str, selector: str, private_key: str, prefix: str = "") -> BroughtKey | None:
    """From a request's two fields, whose names begin with `prefix`. Only the quick checks are made here."""
    selector, key_field, selector_field = selector.strip().lower(), f"{prefix}private_key", f"{prefix}selector"
    if not (selector or private_key):
        return None
    if not (selector and private_key):
        raise invalid(f"Give both `{selector_field}` and `{key_field}`, or neither to have a key made.")
    if len(selector) > MAX_SELECTOR_CHARACTERS or not _SELECTOR.fullmatch(selector) or "_domainkey" in selector:
        raise bad_field(
            selector_field,
            "must be what comes before `._domainkey` in the record's name: "
            f"up to {MAX_SELECTOR_CHARACTERS} letters, digits, hyphens and dots.",
        )
    if len(f"{selector}._domainkey.{domain}") > 253:
        raise bad_field(selector_field, "makes the record's name too long for DNS. Use a shorter one.")
    if len(private_key) > MAX_KEY_CHARACTERS:
        raise _unreadable(key_field)
    return BroughtKey(selector, private_key, key_field)


def new_key(sealer: Sealer, brought: BroughtKey | None = None) -> DkimKey:
    """Making a key takes a core for a tenth of a second."""
    key = _read(brought) if brought else rsa.generate_private_key(65537, MIN_BITS)
    public = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    private = key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())
    # A selector of its own, so that two keys' records can stand side by side during a rotation or a claim.
    selector = brought.selector if brought else f"sendy-{secrets.token_hex(4)}"
    return DkimKey(selector, base64.b64encode(public).decode(), sealer.encrypt(private))


def bits_of(brought: BroughtKey) -> int:
    return _read(brought).key_size


def _read(brought: BroughtKey) -> rsa.RSAPrivateKey:
    name, text = brought.field_name, brought.text
    if "ENCRYPTED PRIVATE KEY" in text or "Proc-Type:" in text:
        raise bad_field(name, "has a passphrase. Take it off with `openssl pkey -in FILE`.")
    pem = _PEM.search(text)
    try:
        der = base64.b64decode(_FILLER.sub("", pem[1] if pem else text), validate=True)
        # The library's own check would stop every thread of the process, for 0.4 s at 4096 bits.
        key = load_der_private_key(der, None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise _unreadable(name) from None
    if not isinstance(key, rsa.RSAPrivateKey):
        raise bad_field(name, "is not an RSA key, and Sendy signs with RSA only.")
    if not MIN_BITS <= key.key_size <= MAX_BITS:
        fault = "short" if key.key_size < MIN_BITS else "long"
        raise bad_field(name, f"is too {fault}, at {key.key_size} bits. It must have {MIN_BITS} to {MAX_BITS}.")
    if not (_adds_up(key.private_numbers()) and _signs(key)):
        raise bad_field(name, "is damaged: its numbers do not make an RSA key. Copy it again.")
    return key


def _adds_up(key: rsa.RSAPrivateNumbers) -> bool:
    """RFC 8017 3.2, but for the primality of p and q, which `_signs` shows well enough."""
    p, q, n, e = key.p, key.q, key.public_numbers.n, key.public_numbers.e
    return (
        p * q == n
        and n % 2 == 1
        and abs(p.bit_length() - q.bit_length()) <= _MAX_IMBALANCE_BITS
        and 3 <= e <= _MAX_EXPONENT
        and key.d < n
        and (key.dmp1, key.dmq1) == (key.d % (p - 1), key.d % (q - 1))
        and e * key.dmp1 % (p - 1) == e * key.dmq1 % (q - 1) == 1
        and key.iqmp < p
        and key.iqmp * q % p == 1
    )


def _signs(key: rsa.RSAPrivateKey) -> bool:
    try:
        key.public_key().verify(key.sign(b"trial", PKCS1v15(), SHA256()), b"trial", PKCS1v15(), SHA256())
    except (InvalidSignature, ValueError):
        return False
    return True


def _unreadable(name: str) -> SendyError:
    return bad_field(name, "is not a private key that can be read. Give a whole RSA private key, in PEM.")
