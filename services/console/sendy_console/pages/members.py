"""An account's members, for the account itself or for the operator."""

from starlette.responses import Response

from sendy.common.v1.types_pb2 import IdRequest, PageRequest
from sendy.intake.v1 import people_pb2 as pb
from sendy.intake.v1.admin_pb2 import AccountItemRequest, AccountPageRequest
from sendy_common.errors import invalid
from sendy_common.fields import MAX_PAGE_SIZE
from sendy_console.parts.paging import all_pages
from sendy_console.web.context import Context, Flash, Page


async def show(ctx: Context) -> Response:
    return ctx.render("members.html", members=await ctx.call(ctx.api.members.ListMembers, ctx.paging))


async def show_to_operator(ctx: Context) -> Response:
    account = await ctx.call(ctx.api.accounts.GetAccount, ctx.by_id)
    wanted = AccountPageRequest(account_id=account.id, cursor=ctx.query("cursor"))
    members = await ctx.call(ctx.api.all_members.ListAccountMembers, wanted)
    return ctx.render("account_members.html", account=account, members=members)


async def show_own_accounts(ctx: Context) -> Response:
    return ctx.render("your_accounts.html")


async def add(ctx: Context) -> Flash:
    email, role = ctx.required("email", "The email address"), ctx.field("role")
    if ctx.site.for_operator:
        request = pb.CreateAccountMemberRequest(account_id=ctx.id, email=email, role=role)
        member = await ctx.call(ctx.api.all_members.CreateAccountMember, request)
    else:
        member = await ctx.call(ctx.api.members.CreateMember, pb.CreateMemberRequest(email=email, role=role))
    if not ctx.is_new(member.created_at):
        return Flash(f"{member.email} was a member already.", warning=True)
    return Flash(f"{member.email} is a member. Sendy sends no invitation, so tell them.", ctx.current_url(cursor=""))


async def set_role(ctx: Context) -> Flash:
    member_id, role = _someone_else(ctx), ctx.field("new_role")
    if (now := await _find(ctx, member_id)) and now.role != role:
        ctx.require_seen(now.role, change=f"the role of {now.email} has been set to {now.role}")
    if ctx.site.for_operator:
        request = pb.UpdateAccountMemberRequest(account_id=ctx.id, id=member_id, role=role)
        member = await ctx.call(ctx.api.all_members.UpdateAccountMember, request)
    else:
        member = await ctx.call(ctx.api.members.UpdateMember, pb.UpdateMemberRequest(id=member_id, role=role))
    return Flash(f"The role of {member.email} is now {member.role}.")


async def remove(ctx: Context) -> Flash:
    if ctx.site.for_operator:
        request = AccountItemRequest(account_id=ctx.id, id=ctx.field("id"))
        await ctx.delete(ctx.api.all_members.DeleteAccountMember, request)
    else:
        await ctx.delete(ctx.api.members.DeleteMember, IdRequest(id=_someone_else(ctx)))
    return Flash("The member is removed, and signed out. Any keys that they made still work.")


async def _find(ctx: Context, member_id: str) -> pb.Member | None:
    if ctx.site.for_operator:
        wanted = AccountPageRequest(account_id=ctx.id, limit=MAX_PAGE_SIZE)
        pages = all_pages(ctx, ctx.api.all_members.ListAccountMembers, wanted)
    else:
        pages = all_pages(ctx, ctx.api.members.ListMembers, PageRequest(limit=MAX_PAGE_SIZE))
    found = [member async for page in pages for member in page.data if member.id == member_id]
    return found[0] if found else None


def _someone_else(ctx: Context) -> str:
    if ctx.user.email and ctx.field("id") == ctx.user.key_id:
        raise invalid("That is you. Ask another admin, so that the account is not left without one.")
    return ctx.field("id")


ACTIONS = {"add": add, "set_role": set_role, "remove": remove}
PAGES = (Page("/members", show, ACTIONS, menu="Members"), Page("/your-accounts", show_own_accounts))
OPERATOR_PAGES = (Page("/accounts/{id}/members", show_to_operator, ACTIONS),)
