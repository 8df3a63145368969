"""The DKIM keys that users bring."""

import base64

import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat
from pydantic import SecretStr

from sendy_common.errors import SendyError
from sendy_common.secrets.sealing import sealer
from sendy_intake.domains.keys import brought_key, new_key
from tests.support.domains import pem

SEALER = sealer(SecretStr("a secret key"))
KEY = rsa.generate_private_key(65537, 2048)


def with_numbers(**changes):
    given = KEY.private_numbers()
    parts = {name: getattr(given, name) for name in ("p", "q", "d", "dmp1", "dmq1", "iqmp", "public_numbers")}
    return pem(rsa.RSAPrivateNumbers(**parts | changes).private_key(unsafe_skip_rsa_key_validation=True))


def of_size(bits):
    p, q = 2 ** (bits // 2) - 1, 2 ** (bits // 2) - 3
    return with_numbers(p=p, q=q, public_numbers=rsa.RSAPublicNumbers(65537, p * q))


def without_primes():
    p, q = 2**1024 - 1, 2**1024 - 5
    d = pow(65537, -1, (p - 1) * (q - 1))
    parts = {"p": p, "q": q, "d": d, "dmp1": d % (p - 1), "dmq1": d % (q - 1), "iqmp": pow(q, -1, p)}
    return with_numbers(public_numbers=rsa.RSAPublicNumbers(65537, p * q), **parts)


def take(text, selector="s1"):
    return new_key(SEALER, brought_key("example.com", selector, text))


GOOD = pem(KEY)
FORMS = {
    "PKCS 8": GOOD,
    "PKCS 1": pem(KEY, PrivateFormat.TraditionalOpenSSL),
    "from Notepad": "\ufeff" + GOOD.replace("\n", "\r\n"),
    "on one line": GOOD.replace("\n", " "),
    "with escaped line breaks": GOOD.replace("\n", "\\n"),
    "after a comment": "Bag Attributes\n    localKeyID: 01\n" + GOOD,
    "bare, as SES takes it": "".join(GOOD.splitlines()[1:-1]),
}
FAULTS = {
    "too short": (pem(rsa.generate_private_key(65537, 1024)), "too short"),
    "too long": (of_size(16384), "too long"),
    "Ed25519": (pem(ed25519.Ed25519PrivateKey.generate()), "not an RSA key"),
    "with a passphrase": (pem(KEY, passphrase=b"x"), "passphrase"),
    "with an old passphrase": (pem(KEY, PrivateFormat.TraditionalOpenSSL, b"x"), "passphrase"),
    "public": (KEY.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode(), "not a priv"),
    "cut short": (GOOD[:900], "not a private key"),
    "with wrong numbers": (with_numbers(d=KEY.private_numbers().d + 2), "damaged"),
    "with no primes": (without_primes(), "damaged"),
    "prose": ("héllo wörld, and so on", "not a private key"),
    "blank": (" \n", "not a private key"),
    "endless": (GOOD * 20, "not a private key"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_key_is_the_same_however_it_was_saved(form):
    key = take(FORMS[form], " Mail.2027 ")
    public = KEY.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    assert (key.selector, base64.b64decode(key.public_key)) == ("mail.2027", public)
    assert SEALER.decrypt(key.sealed_private_key) == base64.b64decode(FORMS["bare, as SES takes it"])


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_key_is_refused_with_its_fault_and_none_of_its_text(fault):
    text, said = FAULTS[fault]
    with pytest.raises(SendyError) as refusal:
        take(text)
    assert (refusal.value.name, said in refusal.value.message) == ("invalid_request", True)
    assert not any(line[:12] in refusal.value.message for line in text.splitlines() if len(line) > 12)


@pytest.mark.parametrize("selector", ["", "a b", "a;d=evil.example", "a..b", "s1._domainkey", "é", "x" * 64])
def test_a_selector_must_fit_a_dns_name_and_a_signature(selector):
    with pytest.raises(SendyError, match="`selector`"):
        take(GOOD, selector)


def test_a_key_that_is_given_as_the_selector_is_not_quoted():
    with pytest.raises(SendyError) as refusal:
        take("s1", GOOD)
    assert "begin" not in refusal.value.message.lower()
    assert "BEGIN" not in repr(brought_key("example.com", "s1", GOOD))
