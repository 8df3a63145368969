"""An account's sender domains, their DNS records and their DKIM keys."""

from starlette.responses import Response

from sendy.common.v1.types_pb2 import IdRequest, PageRequest
from sendy.intake.v1 import domains_pb2 as pb
from sendy_common.errors import SendyError
from sendy_common.fields import MAX_PAGE_SIZE
from sendy_common.fields.addresses import parse_domain, unicode_domain
from sendy_console.parts import domain_facts, lookups
from sendy_console.parts.paging import all_pages
from sendy_console.web.context import Context, Flash, Page

SHARERS_NAMED = 20


async def show_domains(ctx: Context) -> Response:
    domains = await ctx.call(ctx.api.domains.ListDomains, ctx.paging)
    shares = await ctx.call(ctx.api.own_shares.ListDomainShares, PageRequest(limit=MAX_PAGE_SIZE))
    given = [share for share in shares.data if share.account_id == ctx.user.account_id]
    return ctx.render("domains.html", domains=domains, shares=given)


async def show_domain(ctx: Context) -> Response:
    domain = await ctx.call(ctx.api.domains.GetDomain, ctx.by_id)
    sharers = sorted(share.account_id for share in await _shares_of(ctx, domain))
    # No account's method names another account, so the console asks as itself.
    names = [(await ctx.api.identity.FindAccount(IdRequest(id=each))).name for each in sharers[:SHARERS_NAMED]]
    return ctx.render("domain.html", domain=domain, sharers=sharers, sharer_names=names)


async def add(ctx: Context) -> Flash:
    name = parse_domain("name", ctx.required("name", "The domain"))
    try:
        domain = await ctx.call(ctx.api.domains.CreateDomain, pb.CreateDomainRequest(name=name))
    except SendyError as error:
        if error.name != "already_exists":
            raise
        known = await lookups.first(ctx, ctx.api.domains.ListDomains, lambda each: each.name == name)
        if known is None:
            raise
        domain = known
        if not ctx.is_new(domain.created_at):
            return Flash(f"You have {unicode_domain(name)} already.", ctx.url(f"/domains/{domain.id}"), warning=True)
    return Flash(f"Added {unicode_domain(name)}.", ctx.url(f"/domains/{domain.id}"))


async def verify(ctx: Context) -> Flash:
    before = await ctx.call(ctx.api.domains.GetDomain, ctx.by_id)
    try:
        domain = await ctx.call(ctx.api.domains.VerifyDomain, ctx.by_id)
    except SendyError as error:
        if error.name != "domain_taken":
            raise
        domain = await ctx.call(ctx.api.domains.GetDomain, ctx.by_id)
    flash = _checked(domain)
    return flash._replace(message=flash.message + domain_facts.took_over(before, domain))


async def claim(ctx: Context) -> Flash:
    return _checked(await ctx.call(ctx.api.domains.ClaimDomain, ctx.by_id))


async def cover_subdomains(ctx: Context) -> Flash:
    request = pb.UpdateDomainRequest(id=ctx.id, subdomains=ctx.field("subdomains") == "true")
    shown = await ctx.call(ctx.api.domains.GetDomain, ctx.by_id)
    domain_facts.require_sharers_seen(ctx, await _shares_of(ctx, shown))
    domain = await ctx.call(ctx.api.domains.UpdateDomain, request)
    return Flash("Subdomains are covered." if domain.subdomains else "Subdomains are no longer covered.")


async def rotate(ctx: Context) -> Flash:
    request = pb.CreateDkimKeyRequest(id=ctx.id, selector=ctx.field("selector"), private_key=ctx.field("private_key"))
    domain = await ctx.call(ctx.api.domains.GetDomain, ctx.by_id)
    brought = f"{request.selector.lower()}._domainkey.{domain.name}"
    if request.private_key and brought not in (record.name for record in domain.records):
        domain_facts.require_next_key_seen(ctx, domain)  # which this one would replace
    await ctx.call(ctx.api.domains.CreateDkimKey, request)
    return Flash("The next DKIM key is ready. Publish its record below, then check DNS.")


async def discard_next_key(ctx: Context) -> Flash:
    if domain_facts.require_next_key_seen(ctx, await ctx.call(ctx.api.domains.GetDomain, ctx.by_id)):
        await ctx.delete(ctx.api.domains.DeleteNextDkimKey, ctx.by_id)
    return Flash("No next key is waiting now. Mail is signed with the DKIM key shown below.")


async def delete(ctx: Context) -> Flash:
    if domain := await ctx.find(ctx.api.domains.GetDomain, ctx.by_id):
        domain_facts.require_sharers_seen(ctx, await _shares_of(ctx, domain))
        await ctx.delete(ctx.api.domains.DeleteDomain, ctx.by_id)
    return Flash("The domain is deleted.", ctx.url("/domains"))


async def _shares_of(ctx: Context, domain: pb.Domain) -> list[pb.DomainShare]:
    pages = all_pages(ctx, ctx.api.own_shares.ListDomainShares, PageRequest(limit=MAX_PAGE_SIZE))
    own = (domain.name, domain.account_id)
    return [share async for page in pages for share in page.data if (share.name, share.owner_account_id) == own]


def _checked(domain: pb.Domain) -> Flash:
    name = unicode_domain(domain.name)
    if domain.status == "verified" and any(record.problem for record in domain.records):
        return Flash(f"{name} is verified. The records marked below still need attention.")
    if domain.status == "verified":
        return Flash(f"{name} is verified.")
    if domain.status == "transferred":
        return Flash(f"{name} has moved to another account, so there is nothing to check.", warning=True)
    if domain.locked:
        return Flash(f"The operator placed {name} with another account, so only they can move it.", warning=True)
    if any(record.unanswered for record in domain.records if record.required):
        return Flash("Not verified yet: DNS gave no answer about a required record. Check again soon.", warning=True)
    found = [record.found for record in domain.records if record.required]
    if domain.held_by_another and all(found):
        return Flash("Your records are found, but another account holds the domain. You can claim it.", warning=True)
    return Flash(f"Not verified yet: {sum(found)} of the {len(found)} required records found.", warning=True)


_ACTIONS = {
    "verify": verify,
    "claim": claim,
    "subdomains": cover_subdomains,
    "rotate": rotate,
    "discard_next_key": discard_next_key,
    "delete": delete,
}
PAGES = (Page("/domains", show_domains, {"add": add}, menu="Domains"), Page("/domains/{id}", show_domain, _ACTIONS))
