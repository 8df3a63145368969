"""Refuses a DKIM key that the account's mail could not go with."""

from sendy_common.db.database import Queries
from sendy_common.errors import invalid
from sendy_common.mail.ses_keys import why_ses_refuses
from sendy_intake.accounts import store as account_store
from sendy_intake.domains.keys import BroughtKey, bits_of
from sendy_intake.providers import store as provider_store


async def check_fits_routes(db: Queries, account_id: str, key: BroughtKey | None) -> None:
    """The keys that Sendy makes always do."""
    if key is None:
        return
    account = await account_store.get_account(db, account_id)
    named = {*account["providers"], *account["bulk_providers"]}
    for provider in await provider_store.list_latest(db):
        on_route = provider["name"] in named or (provider["is_default"] and not account["providers"])
        if on_route and provider["gets_dkim_keys"] and (why := why_ses_refuses(key.selector, bits_of(key))):
            raise invalid(f"{why} This account's mail goes by SES, so bring another key, or none to have one made.")
