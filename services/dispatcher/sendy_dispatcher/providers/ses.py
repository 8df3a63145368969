"""Sends raw messages through Amazon SES v2."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from sendy.intake.v1.internal_pb2 import VERDICT_RETRY
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_dispatcher.kinds.ses import JOB_TAG
from sendy_dispatcher.providers.base import (
    About,
    CheckFailed,
    Outcome,
    Outgoing,
    accepted,
    cannot_carry,
    provider_down,
    unconfirmed,
)
from sendy_dispatcher.providers.ses_identities import Identities
from sendy_dispatcher.providers.trouble import ses_refusal
from sendy_dispatcher.providers.urls import ProviderUrl

CONNECT_SECONDS = 10
MAX_READ_SECONDS = 120  # SES answers at once or not at all, and a stop cannot cut a thread short


class Ses:
    def __init__(self, url: ProviderUrl, timeout_seconds: float, recheck_seconds: float) -> None:
        threads = url.concurrency + 1  # one for identities
        config = Config(
            # Its own retries could send an email twice, unseen.
            retries={"total_max_attempts": 1},
            connect_timeout=CONNECT_SECONDS,
            read_timeout=min(timeout_seconds, MAX_READ_SECONDS),
            max_pool_connections=threads,
        )
        self._client = boto3.client("sesv2", region_name=url.host, config=config)
        self._threads = ThreadPoolExecutor(threads, "ses")
        self._kind = url.make_kind()
        self._options = {"ConfigurationSetName": url.configuration_set} if url.configuration_set else {}
        self._identities = Identities(self._call, recheck_seconds, replaces_keys=url.replaces_dkim)

    async def send(self, outgoing: Outgoing) -> Outcome:
        job = outgoing.job
        if not job.recipient.isascii():
            return cannot_carry("SES takes only ASCII addresses.")
        await self._identities.before_send(job, outgoing.key)
        headers, form = await outgoing.signed(self._kind, eight_bit=False)
        if form.flaw:
            return cannot_carry(form.flaw)
        try:
            # The SDK makes several copies of what it sends, so a large message goes to one recipient at a time.
            async with outgoing.message.lock if job.size_bytes > LARGE_MESSAGE_BYTES else nullcontext():
                reply = await self._call(
                    "send_email",
                    Content={"Raw": {"Data": headers + form.content}},
                    Destination={"ToAddresses": [job.recipient]},
                    # Events carry the tag, so one that comes before this call returns still finds its job.
                    EmailTags=[{"Name": JOB_TAG, "Value": job.id}],
                    **self._options,
                )
        except exceptions.ClientError as error:
            return self._refusal(outgoing, error)
        except exceptions.HTTPClientError as error:  # it may have arrived
            return unconfirmed(str(error), about=About.PROVIDER)
        except exceptions.BotoCoreError as error:
            return provider_down(str(error), unreachable=True)
        return accepted(f"SES message id {reply.get('MessageId')}")

    async def check(self) -> str:
        try:
            account = await self._call("get_account")
        except (exceptions.ClientError, exceptions.BotoCoreError) as error:
            raise CheckFailed(f"Could not read the SES account: {error}") from error
        if not account.get("SendingEnabled"):
            raise CheckFailed("The credentials work, but sending is paused for this SES account.")
        quota = account.get("SendQuota", {})
        sandbox = "" if account.get("ProductionAccessEnabled") else " It is in the sandbox."
        return (
            f"The credentials work. It has sent {quota.get('SentLast24Hours', 0):.0f} of"
            f" {quota.get('Max24HourSend', 0):.0f} in 24 hours, and takes {quota.get('MaxSendRate', 0):g} a second."
            f"{sandbox}"
        )

    async def probe(self) -> None:
        try:
            await self._call("get_account")
        except exceptions.ClientError:
            return  # it answers, and sending may be allowed where this call is not
        except exceptions.BotoCoreError as error:
            raise CheckFailed(str(error)) from error

    async def close(self) -> None:
        self._identities.close()
        self._threads.shutdown(wait=False)

    async def _call(self, method: str, **arguments: Any) -> Any:
        call = partial(getattr(self._client, method), **arguments)
        return await asyncio.get_running_loop().run_in_executor(self._threads, call)

    def _refusal(self, outgoing: Outgoing, error: Any) -> Outcome:
        details = error.response.get("Error", {})
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
        outcome = ses_refusal(details.get("Code", ""), status, details.get("Message") or "")
        if outcome.verdict == VERDICT_RETRY and outcome.about is About.ONE_MESSAGE:
            problem = self._identities.after_refusal(outgoing.job, outgoing.key)
            return replace(outcome, reply=f"{outcome.reply} {problem}".strip())
        return outcome
