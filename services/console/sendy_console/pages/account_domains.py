"""The operator's view of an account's domains, and of who shares them."""

from starlette.responses import Response

from sendy.intake.v1 import admin_pb2
from sendy.intake.v1 import domains_pb2 as pb
from sendy_common.errors import SendyError
from sendy_common.fields import MAX_PAGE_SIZE
from sendy_common.fields.addresses import parse_domain, unicode_domain
from sendy_console.parts import domain_facts
from sendy_console.parts.account_lookup import find_account
from sendy_console.parts.lookups import account_names
from sendy_console.parts.paging import all_pages
from sendy_console.web.context import Context, Flash, Page
from sendy_console.words import explanations

SHARERS_NAMED = 20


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
    domain = await _get(ctx)
    sharers = sorted(share.account_id for share in await _shares_of(ctx, domain))
    names = await account_names(ctx, sharers[:SHARERS_NAMED])
    shared = explanations.shared_with(sorted(names.values()), len(sharers))
    return ctx.render("account_domain.html", account=account, domain=domain, sharers=sharers, shared=shared)


async def trust(ctx: Context) -> Flash:
    name = _name(ctx)
    request = admin_pb2.CreateTrustedDomainRequest(
        account_id=ctx.id, name=name, subdomains=bool(ctx.field("subdomains"))
    )
    try:
        domain = await ctx.call(ctx.api.all_domains.CreateTrustedDomain, request)
    except SendyError as error:
        if error.name != "already_exists":
            raise
        wanted = admin_pb2.AccountPageRequest(account_id=ctx.id, limit=MAX_PAGE_SIZE)
        pages = all_pages(ctx, ctx.api.all_domains.ListAccountDomains, wanted)
        if not (known := [each async for page in pages for each in page.data if each.name == name]):
            raise
        domain = known[0]
    if request.subdomains and not domain.subdomains:
        covering = pb.UpdateAccountDomainRequest(account_id=ctx.id, id=domain.id, subdomains=True)
        domain = await ctx.call(ctx.api.domain_upkeep.UpdateAccountDomain, covering)
    told = f"The account can send from {unicode_domain(name)}"
    if domain.subdomains and not request.subdomains:
        return Flash(
            f"{told}. Its subdomains were covered already, and still are: its page can end that.", warning=True
        )
    return Flash(f"{told} and its subdomains." if domain.subdomains else f"{told}.")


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
    shown = await _get(ctx)
    if shown.status == "transferred" or shown.held_by_another:
        # A transfer goes by name, and would take the domain from whoever holds it now.
        wanted = admin_pb2.AccountPageRequest(account_id=account.id, limit=MAX_PAGE_SIZE)
        pages = all_pages(ctx, ctx.api.all_domains.ListAccountDomains, wanted)
        if not [each async for page in pages for each in page.data if each.name == shown.name and each.trusted]:
            raise SendyError("already_exists", "Nothing was done, because another account holds the domain now.")
    else:
        domain_facts.require_sharers_seen(ctx, await _shares_of(ctx, shown))
    request = admin_pb2.TransferDomainRequest(name=shown.name, account_id=account.id)
    domain = await ctx.call(ctx.api.all_domains.TransferDomain, request)
    return Flash(f"{account.name} holds {unicode_domain(domain.name)} now.", ctx.url(f"/accounts/{account.id}/domains"))


async def verify(ctx: Context) -> Flash:
    request = pb.AccountDomainRequest(account_id=ctx.id, id=_domain_id(ctx))
    before = await _get(ctx)
    try:
        domain = await ctx.call(ctx.api.domain_upkeep.VerifyAccountDomain, request)
    except SendyError as error:
        if error.name != "domain_taken":
            raise
        domain = await _get(ctx)
    if not domain.records:
        return Flash("The domain has moved to another account, so there is nothing to check.", warning=True)
    told = f"Checked its records: {explanations.records_found(domain)}.{domain_facts.took_over(before, domain)}"
    return Flash(told, warning=any(record.unanswered or not record.found for record in domain.records))


async def cover_subdomains(ctx: Context) -> Flash:
    covers = ctx.field("subdomains") == "true"
    domain_facts.require_sharers_seen(ctx, await _shares_of(ctx, await _get(ctx)))
    request = pb.UpdateAccountDomainRequest(account_id=ctx.id, id=_domain_id(ctx), subdomains=covers)
    await ctx.call(ctx.api.domain_upkeep.UpdateAccountDomain, request)
    return Flash("Subdomains are covered." if covers else "Subdomains are no longer covered.")


async def rotate(ctx: Context) -> Flash:
    request = pb.CreateAccountDkimKeyRequest(account_id=ctx.id, id=_domain_id(ctx))
    await ctx.call(ctx.api.domain_upkeep.CreateAccountDkimKey, request)
    return Flash("The next DKIM key is ready. It takes over once a check finds its record.")


async def discard_next_key(ctx: Context) -> Flash:
    request = pb.AccountDomainRequest(account_id=ctx.id, id=_domain_id(ctx))
    if domain_facts.require_next_key_seen(ctx, await _get(ctx)):
        await ctx.delete(ctx.api.domain_upkeep.DeleteAccountNextDkimKey, request)
    return Flash("No next key is waiting now.")


async def delete(ctx: Context) -> Flash:
    request = admin_pb2.AccountItemRequest(account_id=ctx.id, id=_domain_id(ctx))
    if domain := await ctx.find(ctx.api.all_domains.GetAccountDomain, request):
        domain_facts.require_sharers_seen(ctx, await _shares_of(ctx, domain))
        await ctx.delete(ctx.api.all_domains.DeleteAccountDomain, request)
    return Flash("The domain is deleted.", ctx.url(f"/accounts/{ctx.id}/domains"))


async def _get(ctx: Context) -> pb.Domain:
    wanted = admin_pb2.AccountItemRequest(account_id=ctx.id, id=_domain_id(ctx))
    return await ctx.call(ctx.api.all_domains.GetAccountDomain, wanted)


async def _shares_of(ctx: Context, domain: pb.Domain) -> list[pb.DomainShare]:
    wanted = pb.ListAccountDomainSharesRequest(account_id=ctx.id, limit=MAX_PAGE_SIZE)
    pages, own = all_pages(ctx, ctx.api.shares.ListAccountDomainShares, wanted), (domain.name, domain.account_id)
    return [share async for page in pages for share in page.data if (share.name, share.owner_account_id) == own]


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
