"""Sends raw messages through Amazon SES v2."""

import asyncio
import base64
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from sendy_dispatcher import dkim
from sendy_dispatcher.feedback.ses_events import JOB_TAG
from sendy_dispatcher.providers.base import (
    Outcome,
    Outgoing,
    accepted,
    deferred,
    provider_down,
    rejected,
    unconfirmed,
)
from sendy_dispatcher.providers.trouble import ses_refusal
from sendy_dispatcher.providers.urls import ProviderUrl

CONNECT_SECONDS = 10
REWRITTEN_BY_SES = ("message-id", "date")

_MAY_HAVE_ARRIVED = (exceptions.HTTPClientError,)


class Ses:
    def __init__(self, url: ProviderUrl, timeout_seconds: float) -> None:
        config = Config(
            # Its own retries could send an email twice, unseen.
            retries={"total_max_attempts": 1},
            connect_timeout=CONNECT_SECONDS,
            read_timeout=timeout_seconds,
            max_pool_connections=url.concurrency,
        )
        self._client = boto3.client("sesv2", region_name=url.host, config=config)
        self._threads = ThreadPoolExecutor(url.concurrency, "ses")
        self._options = {"ConfigurationSetName": url.configuration_set} if url.configuration_set else {}
        self._registered_selectors: dict[str, str] = {}
        self._registering: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def send(self, message: Outgoing) -> Outcome:
        if not message.recipient.isascii():
            return rejected("SES takes only ASCII addresses.")
        if failure := await self._register_once(message.key):
            return failure
        content = await message.signed(eight_bit=False, leave_unsigned=REWRITTEN_BY_SES)
        try:
            reply = await self._call(
                self._client.send_email,
                Content={"Raw": {"Data": content}},
                Destination={"ToAddresses": [message.recipient]},
                # Events carry the tag, so one that comes before this call returns still finds its job.
                EmailTags=[{"Name": JOB_TAG, "Value": message.job_id}],
                **self._options,
            )
        except exceptions.ClientError as error:
            return _refusal(error)
        except _MAY_HAVE_ARRIVED as error:
            return unconfirmed(str(error))
        except exceptions.BotoCoreError as error:
            return provider_down(str(error))
        return accepted(f"SES message id {reply.get('MessageId')}")

    async def close(self) -> None:
        self._threads.shutdown(wait=False)

    async def _call(self, method: Callable[..., Any], **arguments: Any) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._threads, partial(method, **arguments))

    async def _register_once(self, key: dkim.Key) -> Outcome | None:
        """SES verifies a domain by finding this key in DNS, and signs with it after rewriting headers."""
        async with self._registering[key.domain]:
            if self._registered_selectors.get(key.domain) == key.selector:
                return None
            try:
                await self._register(key)
            except (exceptions.ClientError, exceptions.BotoCoreError) as error:
                reply = f"Could not register the DKIM key of {key.domain} with SES: {error}"
                only_this_domain = isinstance(error, exceptions.ClientError) and not _refusal(error).provider_fault
                return deferred(reply, try_next=True) if only_this_domain else provider_down(reply)
            self._registered_selectors[key.domain] = key.selector
            return None

    async def _register(self, key: dkim.Key) -> None:
        der = key.private_key.private_bytes(Encoding.DER, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        signing = {
            "DomainSigningSelector": key.selector,
            "DomainSigningPrivateKey": base64.b64encode(der).decode(),
        }
        client = self._client
        try:
            await self._call(client.create_email_identity, EmailIdentity=key.domain, DkimSigningAttributes=signing)
        except client.exceptions.AlreadyExistsException:
            # Setting the same key again would make SES verify it again, after every restart.
            identity = await self._call(client.get_email_identity, EmailIdentity=key.domain)
            if key.selector not in identity.get("DkimAttributes", {}).get("Tokens", []):
                await self._call(
                    client.put_email_identity_dkim_signing_attributes,
                    EmailIdentity=key.domain,
                    SigningAttributesOrigin="EXTERNAL",
                    SigningAttributes=signing,
                )


def _refusal(error: Any) -> Outcome:
    details = error.response.get("Error", {})
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    return ses_refusal(details.get("Code", ""), status, details.get("Message") or "")
