"""The operator's view of accounts: making, pausing, limiting and crediting them."""

from starlette.responses import Response

from sendy.billing.v1.credits_pb2 import CreateGrantRequest, ListGrantsRequest
from sendy.intake.v1 import admin_pb2 as pb
from sendy_common.errors import SendyError, is_unavailable
from sendy_common.fields import new_id
from sendy_console.visit import Done, Page, Visit


async def show_accounts(visit: Visit) -> Response:
    return visit.render("accounts.html", accounts=await visit.ask(visit.api.accounts.ListAccounts, visit.paging))


async def show_account(visit: Visit) -> Response:
    account = await visit.ask(visit.api.accounts.GetAccount, visit.by_id)
    wanted = ListGrantsRequest(account_id=account.id, cursor=visit.query("cursor"))
    try:
        grants = await visit.ask(visit.api.grants.ListGrants, wanted)
    except SendyError as error:
        if not is_unavailable(error):
            raise
        grants = None  # an account can still be paused while billing is down
    # The form brings its own reference, so that posting it twice grants once.
    return visit.render("account.html", account=account, grants=grants, default_reference=f"console/{new_id()}")


async def create(visit: Visit) -> Done:
    account = await visit.ask(visit.api.accounts.CreateAccount, pb.CreateAccountRequest(name=visit.entered("name")))
    return Done("The account is made. Now give it credits and a key.", go_to=visit.link(f"/accounts/{account.id}"))


async def pause(visit: Visit) -> Done:
    request = pb.UpdateAccountRequest(id=visit.id, paused=visit.entered("paused") == "true")
    account = await visit.ask(visit.api.accounts.UpdateAccount, request)
    return Done("The account is paused." if account.paused else "The account is sending again.")


async def limit(visit: Visit) -> Done:
    request = pb.UpdateAccountRequest(id=visit.id, rate_limit=visit.entered_number("rate_limit", "The rate limit"))
    await visit.ask(visit.api.accounts.UpdateAccount, request)
    return Done("The rate limit is saved.")


async def grant(visit: Visit) -> Done:
    amount = visit.entered_number("amount", "The amount")
    reference = visit.entered("reference") or visit.entered("default_reference")
    request = CreateGrantRequest(account_id=visit.id, amount=amount, reference=reference)
    await visit.ask(visit.api.grants.CreateGrant, request)
    return Done(f"{amount:+,} credits are on the books, once for this reference.", go_to=visit.here(cursor=""))


async def create_key(visit: Visit) -> Done:
    request = pb.CreateAccountKeyRequest(account_id=visit.id, name="Made by the operator", scope="full")
    key = await visit.ask(visit.api.accounts.CreateAccountKey, request)
    return Done("Here is a full key for the account's owner.", secret=key.secret)


PAGES = (
    Page("/accounts", show_accounts, {"create": create}, menu="Accounts"),
    Page("/accounts/{id}", show_account, {"pause": pause, "limit": limit, "grant": grant, "create_key": create_key}),
)
