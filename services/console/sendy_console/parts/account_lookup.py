"""The account that the operator names in a form."""

from sendy.intake.v1.admin_pb2 import Account, SearchAccountsRequest
from sendy_common.errors import invalid
from sendy_common.fields import MAX_PAGE_SIZE, quoted
from sendy_console.web.context import Context


async def find_account(ctx: Context, text: str, *, even_closed: bool = False) -> Account:
    """Takes a whole name or an id. Part of a name is not enough, since what follows may be for good."""
    wanted = SearchAccountsRequest(search=text, include_closed=even_closed, limit=MAX_PAGE_SIZE)
    found = await ctx.call(ctx.api.accounts.SearchAccounts, wanted)
    matches = [each for each in found.data if text.lower() == each.id or is_named(each, text)]
    if not matches:
        raise invalid(f"No account is named {quoted(text)}. Give its whole name, or its id.")
    if len(matches) > 1:
        raise invalid(f"{len(matches)} accounts are named {quoted(text)}. Give the id of the one that you mean.")
    return matches[0]


def is_named(account: Account, text: str) -> bool:
    """A page shows any run of spaces as one."""
    return text.casefold().split() == account.name.casefold().split()
