"""An account's API keys, for the account itself or for the operator."""

import re
from datetime import UTC, date, datetime, time
from typing import Any

from starlette.responses import Response

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1 import admin_pb2
from sendy.intake.v1 import api_keys_pb2 as pb
from sendy.intake.v1.key_history_pb2 import RevokedKeyList
from sendy_common.errors import invalid
from sendy_common.fields import quoted
from sendy_common.fields.addresses import unicode_domain
from sendy_console.parts.lookups import usable_domains
from sendy_console.web.context import Context, Flash, Page
from sendy_console.web.rendering import count


async def show(ctx: Context) -> Response:
    # No account's method follows a line through revoked keys, so the console asks as itself.
    lineage = await ctx.api.lineage.GetKeyLineage(IdRequest(id=ctx.user.key_id))
    keys: pb.ApiKeyList | RevokedKeyList
    if ctx.query("revoked"):
        keys = await ctx.call(ctx.api.revoked_keys.ListRevokedKeys, ctx.paging)
    else:
        keys = await ctx.call(ctx.api.keys.ListApiKeys, ctx.paging)
    return ctx.render("api_keys.html", keys=keys, now=datetime.now(UTC), lineage=lineage.key_ids)


async def show_to_operator(ctx: Context) -> Response:
    account = await ctx.call(ctx.api.accounts.GetAccount, ctx.by_id)
    wanted = admin_pb2.AccountPageRequest(account_id=account.id, cursor=ctx.query("cursor"))
    keys: pb.ApiKeyList | RevokedKeyList
    if ctx.query("revoked"):
        keys = await ctx.call(ctx.api.all_revoked_keys.ListAccountRevokedKeys, wanted)
    else:
        keys = await ctx.call(ctx.api.accounts.ListAccountKeys, wanted)
    return ctx.render("account_keys.html", account=account, keys=keys, now=datetime.now(UTC), lineage=[])


async def create(ctx: Context) -> Flash:
    fields: dict[str, Any] = {
        "name": ctx.required("name", "The name"),
        "scope": ctx.field("scope"),
        "expires_at": _end_of(ctx.field("last_day")),
        "domains": re.findall(r"[^\s,;]+", ctx.field("domains")),
    }
    usable = await usable_domains(ctx) if fields["domains"] else []
    if ctx.site.for_operator:
        request = admin_pb2.CreateAccountKeyRequest(account_id=ctx.id, **fields)
        key = await ctx.call(ctx.api.accounts.CreateAccountKey, request)
    else:
        key = await ctx.call(ctx.api.keys.CreateApiKey, pb.CreateApiKeyRequest(**fields))
    lacking = [
        unicode_domain(name)
        for name in key.domains
        if not any(name == each.name or (each.subdomains and name.endswith(f".{each.name}")) for each in usable)
    ]
    warning = f"The account has no verified domain {' or '.join(lacking[:5])}, so the key cannot send from there yet. "
    told = (warning if lacking else "") + "Here is the new key."
    return Flash(told, ctx.current_url(cursor=""), key.secret, warning=bool(lacking))


async def revoke(ctx: Context) -> Flash:
    if ctx.user.key_id and ctx.field("id") == ctx.user.key_id:
        raise invalid("You are signed in with that key. Sign in with another full key to revoke it.")
    await _revoke(ctx, leaked=False)
    return Flash("The key is revoked. It stops working within 5 seconds.")


async def report_leak(ctx: Context) -> Flash:
    if (result := await _revoke(ctx, leaked=True)) is None:
        raise invalid("This account has no such key.")
    made = f", with {count(len(result.revoked) - 1, 'key')} made from it" if len(result.revoked) > 1 else ""
    jobs = f"That canceled {count(result.canceled, 'queued job')}" if result.canceled else "No job is left queued"
    told = f"The key is revoked{made}. {jobs}."
    if not result.changes:
        return Flash(told)
    actions = ", ".join(dict.fromkeys(entry.action for entry in result.changes))
    return Flash(f"{told} What was done with it is not undone, so check the audit log for: {actions}.", warning=True)


async def _revoke(ctx: Context, *, leaked: bool) -> pb.Revocation | None:
    if ctx.site.for_operator:
        request = admin_pb2.RevokeAccountKeyRequest(account_id=ctx.id, id=ctx.field("id"), leaked=leaked)
        return await ctx.find(ctx.api.accounts.RevokeAccountKey, request)
    return await ctx.find(ctx.api.keys.RevokeApiKey, pb.RevokeApiKeyRequest(id=ctx.field("id"), leaked=leaked))


def _end_of(day: str) -> datetime | None:
    try:
        return datetime.combine(date.fromisoformat(day), time(23, 59, 59), UTC) if day else None
    except ValueError:
        raise invalid(f"The last day must be written as YYYY-MM-DD, not {quoted(day)}.") from None


ACTIONS = {"create": create, "revoke": revoke, "report_leak": report_leak}
PAGES = (Page("/api-keys", show, ACTIONS, menu="API keys"),)
OPERATOR_PAGES = (Page("/accounts/{id}/api-keys", show_to_operator, ACTIONS),)
