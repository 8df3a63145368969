"""The operator's view of an account's domains, and of who shares them."""

from starlette.responses import Response

from sendy.intake.v1 import admin_pb2
from sendy.intake.v1 import domains_pb2 as pb
from sendy_common.errors import SendyError
from sendy_common.fields import MAX_PAGE_SIZE
from sendy_common.fields.addresses import parse_domain
from sendy_console.parts.account_lookup import find_account
from sendy_console.parts.lookups import account_names
from sendy_console.web.context import Context, Flash, Page
from sendy_console.web.rendering import unicode_domain


async def show_domains(ctx: Context) -> Response:
    account = await ctx.call(ctx.api.accounts.GetAccount, ctx.by_id)
    wanted = admin_pb2.AccountPageRequest(account_id=account.id, cursor=ctx.query("cursor"))
    domains = await ctx.call(ctx.api.all_domains.ListAccountDomains, wanted)
    wanted_shares = pb.ListAccountDomainSharesRequest(account_id=account.id, limit=MAX_PAGE_SIZE)
    shares = (await ctx.call(ctx.api.shares.ListAccountDomainShares, wanted_shares)).data
    names = await account_names(ctx, (each for share in shares for each in (share.account_id, share.owner_account_id)))
    return ctx.render("account_domains.html", account=account, domains=domains, shares=shares, names=names)


async def show_domain(ctx: Context) -> Response:
    account = await ctx.call(ctx.api.accounts.GetAccount, ctx.by_id)
    wanted = admin_pb2.AccountItemRequest(account_id=ctx.id, id=_domain_id(ctx))
    domain = await ctx.call(ctx.api.all_domains.GetAccountDomain, wanted)
    return ctx.render("account_domain.html", account=account, domain=domain)


async def trust(ctx: Context) -> Flash:
    name = _name(ctx)
    request = admin_pb2.CreateTrustedDomainRequest(
        account_id=ctx.id, name=name, subdomains=bool(ctx.field("subdomains"))
    )
    try:
        await ctx.call(ctx.api.all_domains.CreateTrustedDomain, request)
    except SendyError as error:
        if error.name != "already_exists":
            raise
    return Flash(f"The account can send from {unicode_domain(name)}.")


async def share(ctx: Context) -> Flash:
    name = _name(ctx)
    await ctx.call(ctx.api.shares.CreateDomainShare, pb.DomainShareRequest(name=name, account_id=ctx.id))
    return Flash(f"{unicode_domain(name)} is shared with this account.")


async def end_share(ctx: Context) -> Flash:
    request = pb.DomainShareRequest(name=ctx.field("domain"), account_id=ctx.field("account"))
    await ctx.delete(ctx.api.shares.DeleteDomainShare, request)
    return Flash("The share is ended.")


async def transfer(ctx: Context) -> Flash:
    account = await find_account(ctx, ctx.required("account", "The account"))
    request = admin_pb2.TransferDomainRequest(name=ctx.field("domain"), account_id=account.id)
    domain = await ctx.call(ctx.api.all_domains.TransferDomain, request)
    return Flash(f"{account.name} holds {unicode_domain(domain.name)} now.", ctx.url(f"/accounts/{account.id}/domains"))


async def verify(ctx: Context) -> Flash:
    request = pb.AccountDomainRequest(account_id=ctx.id, id=_domain_id(ctx))
    records = (await ctx.call(ctx.api.domain_upkeep.VerifyAccountDomain, request)).records
    found = sum(record.found for record in records)
    return Flash(f"Found {found} of the {len(records)} records.", warning=found < len(records))


async def cover_subdomains(ctx: Context) -> Flash:
    covers = ctx.field("subdomains") == "true"
    request = pb.UpdateAccountDomainRequest(account_id=ctx.id, id=_domain_id(ctx), subdomains=covers)
    await ctx.call(ctx.api.domain_upkeep.UpdateAccountDomain, request)
    return Flash("Subdomains are covered." if covers else "Subdomains are no longer covered.")


async def rotate(ctx: Context) -> Flash:
    request = pb.CreateAccountDkimKeyRequest(account_id=ctx.id, id=_domain_id(ctx))
    await ctx.call(ctx.api.domain_upkeep.CreateAccountDkimKey, request)
    return Flash("The next DKIM key is ready. It takes over once a check finds its record.")


async def discard_next_key(ctx: Context) -> Flash:
    request = pb.AccountDomainRequest(account_id=ctx.id, id=_domain_id(ctx))
    await ctx.delete(ctx.api.domain_upkeep.DeleteAccountNextDkimKey, request)
    return Flash("No next key is waiting now.")


async def delete(ctx: Context) -> Flash:
    request = admin_pb2.AccountItemRequest(account_id=ctx.id, id=_domain_id(ctx))
    await ctx.delete(ctx.api.all_domains.DeleteAccountDomain, request)
    return Flash("The domain is deleted.", ctx.url(f"/accounts/{ctx.id}/domains"))


def _name(ctx: Context) -> str:
    return parse_domain("name", ctx.required("domain", "The domain"))


def _domain_id(ctx: Context) -> str:
    return str(ctx.request.path_params["domain_id"])


ACTIONS = {
    "verify": verify,
    "subdomains": cover_subdomains,
    "rotate": rotate,
    "discard_next_key": discard_next_key,
    "transfer": transfer,
    "delete": delete,
}
PAGES = (
    Page("/accounts/{id}/domains", show_domains, {"trust": trust, "share": share, "end_share": end_share}),
    Page("/accounts/{id}/domains/{domain_id}", show_domain, ACTIONS),
)
