"""Encrypted cookies. They hold all the state of a sign-in, so that any replica can answer."""

import base64
import json
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from pydantic import SecretStr
from starlette.requests import Request
from starlette.responses import Response

from sendy_common.sealing import derive_key


class SealedCookie:
    def __init__(self, name: str, path: str, seconds: int, secret_key: SecretStr) -> None:
        self._name = name
        self._path = path
        self._seconds = seconds
        # A key for each name, so that one cookie cannot pass for another.
        self._fernet = Fernet(base64.urlsafe_b64encode(derive_key(secret_key, f"cookie/{name}")))

    def read(self, request: Request) -> dict[str, Any]:
        """Empty if the cookie is absent, altered or too old."""
        try:
            return dict(json.loads(self._fernet.decrypt(request.cookies.get(self._name, "").encode(), self._seconds)))
        except InvalidToken:
            return {}

    def write(self, request: Request, response: Response, **content: str) -> None:
        self._set(request, response, self._fernet.encrypt(json.dumps(content).encode()).decode(), self._seconds)

    def clear(self, request: Request, response: Response) -> None:
        if self._name in request.cookies:
            self._set(request, response, "", 0)

    def _set(self, request: Request, response: Response, value: str, seconds: int) -> None:
        secure = request.headers.get("x-forwarded-proto") == "https"
        response.set_cookie(self._name, value, seconds, path=self._path, secure=secure, httponly=True, samesite="lax")
