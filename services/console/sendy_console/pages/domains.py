"""An account's sender domains and their DNS records."""

from starlette.responses import Response

from sendy.intake.v1 import domains_pb2 as pb
from sendy_console.visit import Done, Page, Visit


async def show_domains(visit: Visit) -> Response:
    return visit.render("domains.html", domains=await visit.ask(visit.api.domains.ListDomains, visit.paging))


async def show_domain(visit: Visit) -> Response:
    return visit.render("domain.html", domain=await visit.ask(visit.api.domains.GetDomain, visit.by_id))


async def add(visit: Visit) -> Done:
    domain = await visit.ask(visit.api.domains.CreateDomain, pb.CreateDomainRequest(name=visit.entered("name")))
    return Done(f"Added {domain.name}.", go_to=visit.link(f"/domains/{domain.id}"))


async def verify(visit: Visit) -> Done:
    return _checked(await visit.ask(visit.api.domains.VerifyDomain, visit.by_id))


async def claim(visit: Visit) -> Done:
    return _checked(await visit.ask(visit.api.domains.ClaimDomain, visit.by_id))


async def delete(visit: Visit) -> Done:
    await visit.ask(visit.api.domains.DeleteDomain, visit.by_id)
    return Done("The domain is deleted.", go_to=visit.link("/domains"))


def _checked(domain: pb.Domain) -> Done:
    if domain.status == "verified" and any(record.problem for record in domain.records):
        return Done(f"{domain.name} is verified. The records marked below still need attention.")
    if domain.status == "verified":
        return Done(f"{domain.name} is verified.")
    found = [record.found for record in domain.records if record.required]
    return Done(f"Not verified yet: {sum(found)} of the {len(found)} required records found.")


PAGES = (
    Page("/domains", show_domains, {"add": add}, menu="Domains"),
    Page("/domains/{id}", show_domain, {"verify": verify, "claim": claim, "delete": delete}),
)
