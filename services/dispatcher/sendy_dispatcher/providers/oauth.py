"""Gets the access tokens with which Sendy logs in to a relay by XOAUTH2 (RFC 6749 4.4 and 6)."""

import asyncio
import ssl
import time

import httpx
from pydantic import BaseModel, ValidationError

from sendy_dispatcher.providers.base import CheckFailed
from sendy_dispatcher.providers.urls import OAuthClient

REQUEST_SECONDS = 15
USABLE_FRACTION = 0.8  # of a token's life
# Many connections open at once, and they share a failure as they do a token.
REMEMBER_FAILURE_SECONDS = 1


class _Answer(BaseModel):
    access_token: str = ""
    expires_in: float = 300
    refresh_token: str | None = None
    error: str = ""
    error_description: str = ""


class Tokens:
    def __init__(self, client: OAuthClient, tls: ssl.SSLContext) -> None:
        self._client = client
        self._tls = tls
        self._refresh_token = client.refresh_token
        self._lock = asyncio.Lock()
        self._token = self._failure = ""
        self._good_until = 0.0

    async def get(self) -> str:
        async with self._lock:
            if time.monotonic() >= self._good_until:
                await self._fetch()
        if not self._token:
            raise CheckFailed(f"Could not get a token from `token_url`: {self._failure}")
        return self._token

    def forget(self) -> None:
        """For when the relay has refused the token."""
        self._good_until = 0

    async def _fetch(self) -> None:
        answer = await self._ask()
        self._token, self._failure = answer.access_token, f"{answer.error} {answer.error_description}".strip()
        for secret in filter(None, (self._client.secret, self._refresh_token)):
            self._failure = self._failure.replace(secret, "<secret>")
        self._refresh_token = self._refresh_token and (answer.refresh_token or self._refresh_token)
        seconds = answer.expires_in * USABLE_FRACTION if self._token else REMEMBER_FAILURE_SECONDS
        self._good_until = time.monotonic() + seconds

    async def _ask(self) -> _Answer:
        form = {
            "grant_type": "refresh_token" if self._refresh_token else "client_credentials",
            "client_id": self._client.id,
            "client_secret": self._client.secret,
            "scope": self._client.scope,
            "refresh_token": self._refresh_token,
        }
        try:
            async with httpx.AsyncClient(verify=self._tls, timeout=REQUEST_SECONDS, trust_env=False) as http:
                response = await http.post(self._client.token_url, data={k: v for k, v in form.items() if v})
        except httpx.HTTPError as error:
            return _Answer(error=str(error) or type(error).__name__)
        try:
            answer = _Answer.model_validate_json(response.content)
        except ValidationError:
            answer = _Answer()
        answer.error = answer.error or f"it answered {response.status_code} with no token"
        return answer
