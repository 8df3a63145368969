"""Encrypted cookies. They hold all the state of a sign-in, so that any replica can answer."""

import json
from collections.abc import Sequence
from typing import Any

from cryptography.fernet import InvalidToken
from pydantic import SecretStr
from starlette.requests import Request
from starlette.responses import Response

from sendy_common.secrets.sealing import Sealer

# What is left of a browser's 4 KB after encryption.
MAX_CONTENT_BYTES = 2800


class SealedCookie:
    def __init__(self, name: str, path: str, seconds: int, secret_keys: Sequence[SecretStr]) -> None:
        self._name = name
        self._path = path
        self._seconds = seconds
        # A key for each name, so that one cookie cannot pass for another.
        self._sealer = Sealer(secret_keys, f"cookie/{name}")

    def read(self, request: Request) -> dict[str, Any]:
        """Empty if the cookie is absent, altered or too old."""
        try:
            return dict(json.loads(self._sealer.decrypt(request.cookies.get(self._name, "").encode(), self._seconds)))
        except InvalidToken:
            return {}

    def write(self, request: Request, response: Response, **content: Any) -> None:
        self._set(request, response, self._sealer.encrypt(_encode(content)).decode(), self._seconds)

    def clear(self, request: Request, response: Response) -> None:
        if self._name in request.cookies:
            self._set(request, response, "", 0)

    def _set(self, request: Request, response: Response, value: str, seconds: int) -> None:
        secure = came_by_https(request)
        response.set_cookie(self._name, value, seconds, path=self._path, secure=secure, httponly=True, samesite="lax")


def came_by_https(request: Request) -> bool:
    """As Envoy, a proxy in front of it or the browser says. A caller who lies only loses its own cookie."""
    witnesses = ("x-forwarded-proto", "sendy-proxy-proto", "origin", "referer")
    return any(request.headers.get(name, "").lower().startswith("https") for name in witnesses)


def fits(content: dict[str, Any]) -> bool:
    return len(_encode(content)) <= MAX_CONTENT_BYTES


def _encode(content: dict[str, Any]) -> bytes:
    return json.dumps(content, ensure_ascii=False).encode(errors="replace")
