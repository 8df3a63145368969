"""Domains' records and keys, as their owners handle them."""

from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, NoEncryption, PrivateFormat


def records_by_purpose(domain):
    return {record["purpose"]: record for record in domain["records"]}


def pem(key, form=PrivateFormat.PKCS8, passphrase=None):
    locked = BestAvailableEncryption(passphrase) if passphrase else NoEncryption()
    return key.private_bytes(Encoding.PEM, form, locked).decode()
