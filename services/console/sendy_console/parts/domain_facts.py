"""What both sites say of a domain, and check before they change it."""

from collections.abc import Iterable

from sendy.intake.v1.domains_pb2 import Domain, DomainShare
from sendy_console.web.context import Context
from sendy_console.words import explanations


def require_next_key_seen(ctx: Context, domain: Domain) -> bool:
    """Whether there is a next key at all."""
    waiting = next((record for record in domain.records if record.purpose == "next_dkim"), None)
    if waiting:
        ctx.require_seen(waiting.name, waiting.value, change="another DKIM key is waiting now")
    return waiting is not None


def require_sharers_seen(ctx: Context, shares: Iterable[DomainShare]) -> None:
    sharers = sorted(share.account_id for share in shares)
    ctx.require_seen(sharers, change="the domain is shared with other accounts than it was")


def took_over(before: Domain, after: Domain) -> str:
    """A sentence to add, if the next DKIM key began to sign between the two."""
    if after.rotated_at == before.rotated_at:
        return ""
    return " The next DKIM key signs now. " + explanations.rotation(after).replace("`", "")
