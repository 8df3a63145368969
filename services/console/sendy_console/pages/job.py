"""One job: what became of it, why, and what it held."""

import grpc
from starlette.responses import Response

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1 import jobs_pb2 as pb
from sendy.intake.v1.admin_pb2 import Account, AccountItemRequest
from sendy.intake.v1.content_pb2 import EmailContent
from sendy.intake.v1.streams_pb2 import StreamRequest
from sendy.suppression.v1.internal_pb2 import CheckRequest, Recipient
from sendy.suppression.v1.suppressions_pb2 import AddressRequest
from sendy_common.errors import SendyError
from sendy_common.fields import MAX_PAGE_SIZE
from sendy_common.rpc.serving import as_refusal
from sendy_console.parts import lookups
from sendy_console.web.context import Context, Flash
from sendy_console.web.rendering import count
from sendy_console.words import verdicts


async def show(ctx: Context) -> Response:
    return await (_show_to_operator(ctx) if ctx.site.for_operator else _show_to_account(ctx))


async def cancel(ctx: Context) -> Flash:
    job = await ctx.call(ctx.api.jobs.GetJob, ctx.by_id)
    email = await ctx.call(ctx.api.emails.CancelEmail, IdRequest(id=job.email_id))
    canceled, everyone = sum(each.error.code == "canceled" for each in email.jobs), len(email.jobs)
    here = ctx.current_url(back=ctx.field("back"))
    if not canceled:
        return Flash("Nothing was canceled, because the email was no longer waiting to be sent.", here, warning=True)
    told = f"Canceled for {canceled} of {count(everyone, 'recipient')}."
    if canceled < everyone:
        return Flash(f"{told} It was too late for the rest.", here, warning=True)
    return Flash(told, here)


async def cancel_one(ctx: Context) -> Flash:
    job = await ctx.call(ctx.api.job_actions.CancelJob, ctx.by_id)
    here = ctx.current_url(back=ctx.field("back"))
    if job.error.code == "canceled":
        return Flash("Canceled for this recipient.", here)
    if job.status == "processing":
        return Flash("It is being sent, and may still arrive. It will not be tried again.", here, warning=True)
    return Flash("Nothing was canceled, because the job had ended.", here, warning=True)


async def resend(ctx: Context) -> Flash:
    """The key counts the resends that the page showed, so two people who press at once send one email."""
    key = ("idempotency-key", f"console/resend/{ctx.id.lower()}/{ctx.number('resends', 'The count')}")
    method = ctx.api.all_job_actions.ResendAnyJob if ctx.site.for_operator else ctx.api.job_actions.ResendJob
    [job] = (await ctx.call(method, ctx.by_id, key)).jobs
    if ctx.is_new(job.created_at):
        return Flash("It is queued again, as the new job below.", ctx.url(f"/jobs/{job.id}"))
    return Flash("It had been resent already, as the job below.", ctx.url(f"/jobs/{job.id}"), warning=True)


async def _resends(ctx: Context, job: pb.Job) -> list[pb.Job]:
    if not job.HasField("ended_at"):
        return []
    method = ctx.api.all_jobs.SearchJobs if ctx.site.for_operator else ctx.api.jobs.ListJobs
    wanted = pb.ListJobsRequest(resend_of=job.id, account_id=job.account_id, limit=MAX_PAGE_SIZE)
    wanted.created_after.CopyFrom(job.created_at)
    return list((await ctx.call(method, wanted)).data)


async def _show_to_operator(ctx: Context) -> Response:
    job = await ctx.call(ctx.api.all_jobs.GetAnyJob, ctx.by_id)
    timeline = await ctx.call(ctx.api.all_jobs.ListAnyJobEvents, _whole_timeline(job))
    account = await ctx.find(ctx.api.accounts.GetAccount, IdRequest(id=job.account_id))
    key = await ctx.find(
        ctx.api.accounts.GetAccountKey, AccountItemRequest(account_id=job.account_id, id=job.api_key_id)
    )
    verdict = verdicts.for_operator(job, paused=bool(account and account.paused))
    return ctx.render(
        "job.html",
        job=job,
        timeline=timeline.data[::-1],
        verdict=verdict,
        key=key,
        account=account,
        resends=await _resends(ctx, job),
    )


async def _show_to_account(ctx: Context) -> Response:
    job = await ctx.call(ctx.api.jobs.GetJob, ctx.by_id)
    timeline = await ctx.call(ctx.api.jobs.ListJobEvents, _whole_timeline(job))
    paused, stream_paused, queued = False, False, 0
    if job.status == "queued":
        email = await ctx.call(ctx.api.emails.GetEmail, IdRequest(id=job.email_id))
        queued = sum(each.status == "queued" for each in email.jobs)
        # No account's method tells this, so the console asks as itself.
        account: Account = await ctx.api.identity.FindAccount(IdRequest(id=job.account_id))
        stream = await ctx.find(ctx.api.streams.GetStream, StreamRequest(name=job.stream))
        paused, stream_paused = account.paused, bool(stream and stream.paused)
    standing = await lookups.if_available(_standing(ctx, job)) if verdicts.is_about_the_address(job) else None
    content, why_no_content = await _content(ctx, job)
    return ctx.render(
        "job.html",
        job=job,
        timeline=timeline.data[::-1],
        verdict=verdicts.for_account(job, paused=paused, stream_paused=stream_paused, standing=standing),
        key=await lookups.first(ctx, ctx.api.keys.ListApiKeys, lambda key: key.id == job.api_key_id),
        queued=queued,
        suppressed=bool(standing and standing.entries),
        resends=await _resends(ctx, job),
        content=content,
        why_no_content=why_no_content,
    )


def _whole_timeline(job: pb.Job) -> pb.ListJobEventsRequest:
    return pb.ListJobEventsRequest(id=job.id, limit=MAX_PAGE_SIZE)


async def _standing(ctx: Context, job: pb.Job) -> verdicts.Standing:
    wanted = (AddressRequest(address=job.recipient, stream=stream) for stream in ("", job.stream))
    entries = [entry for each in wanted if (entry := await ctx.find(ctx.api.suppressions.GetSuppression, each))]
    # An account cannot list the operator's blocks, so the console asks as itself.
    recipient = Recipient(account_id=job.account_id, address=job.recipient, stream=job.stream)
    try:
        checked = await ctx.api.checks.Check(CheckRequest(recipients=[recipient]))
    except grpc.aio.AioRpcError as error:
        raise as_refusal(error) from None
    return verdicts.Standing(entries, blocked=checked.reasons[0] == "block")


async def _content(ctx: Context, job: pb.Job) -> tuple[EmailContent | None, str]:
    """The content, or else the name of the error that withholds it."""
    try:
        return await ctx.call(ctx.api.content.GetEmailContent, IdRequest(id=job.email_id)), ""
    except SendyError as error:
        return None, error.name
