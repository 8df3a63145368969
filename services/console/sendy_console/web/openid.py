"""Asks the sign-in provider who a person is: OpenID Connect's code flow, with PKCE, state and nonce."""

import asyncio
import hmac
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth

from sendy_common.errors import SendyError
from sendy_common.fields import quoted
from sendy_common.runtime.logs import log
from sendy_console.settings import Settings

STEP_SECONDS = 10
CLOCK_SKEW_SECONDS = 30
PROVIDER = "sign-in provider"  # the `fault` when it cannot be reached


class OpenId:
    def __init__(self, issuer: str, settings: Settings) -> None:
        assert settings.oidc_client_secret
        self._issuer = issuer.rstrip("/")
        self._client_id, self._client_secret = settings.oidc_client_id, settings.oidc_client_secret
        self._tls = ssl.create_default_context()

    async def start(self, redirect_uri: str) -> tuple[str, dict[str, str]]:
        """Returns where to send the browser, and what it must bring back."""
        async with self._provider() as provider:
            attempt = await provider.create_authorization_url(redirect_uri)
        return attempt.pop("url"), attempt | {"redirect_uri": redirect_uri}

    async def verified_email(self, attempt: Mapping[str, str], answer: Mapping[str, str]) -> str:
        if not attempt or not hmac.compare_digest(attempt["state"].encode(), answer.get("state", "").encode()):
            raise _refused("That sign-in was not started in this browser, or took too long. Start again.")
        if "error" in answer or not answer.get("code"):
            raise _refused(f"The sign-in provider did not let you in. It said {quoted(answer.get('error', ''))}.")
        async with self._provider() as provider:
            token = await provider.fetch_access_token(
                attempt["redirect_uri"], code=answer["code"], code_verifier=attempt["code_verifier"]
            )
            claims = await provider.parse_id_token(token, attempt["nonce"], leeway=CLOCK_SKEW_SECONDS)
            if claims is None:
                raise _refused("The sign-in provider sent no ID token. Tell whoever runs this Sendy.")
            if not {"email", "email_verified"} <= claims.keys() and "userinfo_endpoint" in provider.server_metadata:
                # A provider may give these only here (OpenID Connect Core, 5.4).
                claims = await provider.userinfo(token=token | {"userinfo": claims})
        if not isinstance(email := claims.get("email"), str) or not email:
            raise _refused("The sign-in provider gave no email address, which is how Sendy knows you.")
        if str(claims.get("email_verified")).lower() != "true":
            raise _refused(f"The sign-in provider has not verified {email[:254]}. Verify it there, and start again.")
        return email

    @asynccontextmanager
    async def _provider(self) -> AsyncIterator[Any]:
        """Discovers it afresh for each step, so that nobody is sent to a provider that is down."""
        oauth: Any = OAuth()
        provider = oauth.register(
            "provider",
            client_id=self._client_id,
            client_secret=self._client_secret.get_secret_value(),
            server_metadata_url=f"{self._issuer}/.well-known/openid-configuration",
            client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "verify": self._tls},
        )
        try:
            async with asyncio.timeout(STEP_SECONDS):
                if (issuer := str((await provider.load_server_metadata()).get("issuer"))).rstrip("/") != self._issuer:
                    raise _refused(f"The sign-in provider calls itself {quoted(issuer)}, not SENDY_OIDC_ISSUER.")
                yield provider
        except AuthlibBaseError as error:
            log.warning("single sign-on refused", cause=str(error)[:300])
            cause = quoted(str(error.error))
            raise _refused(f"The sign-in provider's answer is not valid ({cause}). Start again.") from None
        except (httpx2.HTTPError, TimeoutError, ValueError) as error:
            log.warning("sign-in provider unavailable", cause=repr(error)[:300])
            message = "The sign-in provider is not answering. Try again in a moment, or sign in with a key."
            raise SendyError("unavailable", message, fault=PROVIDER) from None


def _refused(message: str) -> SendyError:
    return SendyError("permission_denied", message)
