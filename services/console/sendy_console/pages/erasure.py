"""Erasing an address. It cannot be undone, so the operator first sees the jobs that hold it."""

from starlette.responses import Response

from sendy.intake.v1.admin_pb2 import CreateErasureRequest
from sendy.intake.v1.jobs_pb2 import ListJobsRequest
from sendy_common.errors import invalid
from sendy_console.parts.account_lookup import find_account
from sendy_console.parts.lookups import account_names
from sendy_console.parts.typed_addresses import addresses_in
from sendy_console.web.context import Context, Flash, Page
from sendy_console.web.rendering import count

JOBS_SHOWN = 10
MAX_CALLS = 8  # of about 5 s each, and a page must answer within a minute


async def show(ctx: Context) -> Response:
    return ctx.render("erasure.html", address="")


async def find(ctx: Context) -> Response:
    """Posted, so that the address stays out of the browser's history."""
    address, *others = addresses_in(ctx.required("address", "The address"))
    if others:
        raise invalid(f"That is {len(others) + 1} addresses. Give one at a time, to see its jobs before you erase it.")
    account = await find_account(ctx, ctx.field("account"), even_closed=True) if ctx.field("account") else None
    wanted = ListJobsRequest(recipient=address, account_id=account.id if account else "", limit=JOBS_SHOWN)
    jobs = await ctx.call(ctx.api.all_jobs.SearchJobs, wanted)
    names = await account_names(ctx, (job.account_id for job in jobs.data))
    return ctx.render("erasure.html", address=address, account=account, jobs=jobs, names=names)


async def erase(ctx: Context) -> Flash:
    account_id = ctx.field("account")
    request = CreateErasureRequest(address=ctx.field("address"), account_id=account_id, all_accounts=not account_id)
    jobs = other_emails = 0
    for _ in range(MAX_CALLS):
        result = await ctx.call(ctx.api.all_jobs.CreateErasure, request)
        jobs, other_emails, request.cursor = jobs + result.jobs, other_emails + result.other_emails, result.next_cursor
        if not request.cursor:
            break
    done = f"Erased the address from {count(jobs, 'job')}. " if jobs else ""
    done += f"Erased {count(other_emails, 'email')} to other people that named it. " if other_emails else ""
    if request.cursor:
        return Flash(f"{done}Older mail to other people is still to be searched. Run sendy erase.", warning=True)
    return Flash(f"{done}No job {'of that account ' if account_id else ''}holds it now.")


PAGES = (Page("/erasure", show, {"find": find, "erase": erase}, menu="Erasure"),)
