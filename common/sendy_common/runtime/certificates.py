"""A server's certificate, read again when its files change."""

import ssl
from pathlib import Path

from sendy_common.runtime.logs import log


def server_context(cert: Path, key: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(cert, key, password="")  # or OpenSSL would wait for someone to type one
    return context


def renewing_context(cert: Path, key: Path) -> ssl.SSLContext:
    """Each handshake gets the newest pair that loads, so a renewal that is half done breaks nothing."""
    seen = cert.read_bytes(), key.read_bytes()
    first = newest = server_context(cert, key)

    def choose(connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        nonlocal seen, newest
        try:
            if (now := (cert.read_bytes(), key.read_bytes())) != seen:
                seen = now
                newest = server_context(cert, key)
                log.info("certificate renewed")
        except OSError as error:
            log.warning("certificate cannot be read, so the last one stays", cause=str(error))
        connection.context = newest

    first.sni_callback = choose  # it is called even if the client names no server
    return first
