"""An account's sender domains and their DNS records."""

from starlette.responses import Response

from sendy.intake.v1 import domains_pb2 as pb
from sendy_console.context import Context, Flash, Page


async def show_domains(ctx: Context) -> Response:
    return ctx.render("domains.html", domains=await ctx.call(ctx.api.domains.ListDomains, ctx.paging))


async def show_domain(ctx: Context) -> Response:
    return ctx.render("domain.html", domain=await ctx.call(ctx.api.domains.GetDomain, ctx.by_id))


async def add(ctx: Context) -> Flash:
    domain = await ctx.call(ctx.api.domains.CreateDomain, pb.CreateDomainRequest(name=ctx.field("name")))
    return Flash(f"Added {domain.name}.", redirect=ctx.url(f"/domains/{domain.id}"))


async def verify(ctx: Context) -> Flash:
    return _checked(await ctx.call(ctx.api.domains.VerifyDomain, ctx.by_id))


async def claim(ctx: Context) -> Flash:
    return _checked(await ctx.call(ctx.api.domains.ClaimDomain, ctx.by_id))


async def delete(ctx: Context) -> Flash:
    await ctx.call(ctx.api.domains.DeleteDomain, ctx.by_id)
    return Flash("The domain is deleted.", redirect=ctx.url("/domains"))


def _checked(domain: pb.Domain) -> Flash:
    if domain.status == "verified" and any(record.problem for record in domain.records):
        return Flash(f"{domain.name} is verified. The records marked below still need attention.")
    if domain.status == "verified":
        return Flash(f"{domain.name} is verified.")
    found = [record.found for record in domain.records if record.required]
    return Flash(f"Not verified yet: {sum(found)} of the {len(found)} required records found.")


PAGES = (
    Page("/domains", show_domains, {"add": add}, menu="Domains"),
    Page("/domains/{id}", show_domain, {"verify": verify, "claim": claim, "delete": delete}),
)
