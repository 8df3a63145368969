"""The account that the first start makes."""

import asyncio
import os
import re

import httpx
import psycopg

from sendy_deploy.local import StartError
from sendy_deploy.local.home import Home
from sendy_deploy.local.postgres import database_url

CREDITS = 10_000
DOMAIN = "example.com"
TRIES = 40


async def ensure_first_account(home: Home, admin_url: str, admin_key: str) -> str:
    """Returns its API key. Each step can be repeated, in case an earlier start was cut short."""
    if api_key := home.recall("api_key"):
        return api_key
    headers = {"Authorization": f"Bearer {admin_key}"}
    async with httpx.AsyncClient(
        base_url=f"{admin_url}/v1/admin", headers=headers, trust_env=False, timeout=60
    ) as admin:

        async def post(path: str, **body: object) -> dict[str, str]:
            for _ in range(TRIES):
                response = await admin.post(path, json=body)
                if response.status_code != 503:  # the services start together, and may not have met yet
                    break
                await asyncio.sleep(0.25)
            if response.status_code != 409:
                response.raise_for_status()
            return dict(response.json())

        account_id = home.recall("account_id") or home.remember(
            "account_id", (await post("/accounts", name="Local"))["id"]
        )
        await post(f"/accounts/{account_id}/credits", amount=CREDITS, reference="first start")
        await post(f"/accounts/{account_id}/domains", name=DOMAIN)
        key = await post(f"/accounts/{account_id}/api-keys", name="Local", scope="full")
    return home.remember("api_key", key["secret"])


def chosen_key() -> str:
    """The API key that the user asks for, if any."""
    key = os.environ.get("SENDY_API_KEY", "").strip()
    if not re.fullmatch(r"[!-~]*", key):
        raise StartError("SENDY_API_KEY must be printable ASCII with no spaces. Change it, or unset it.")
    return key


async def adopt_key(home: Home, key: str) -> None:
    """Gives the key to the first account, unless an account has it. By SQL, since no API takes a chosen key."""
    from sendy_common.fields import new_id
    from sendy_common.rpc.auth import hash_key

    async with await psycopg.AsyncConnection.connect(database_url(home, "intake")) as intake:
        await intake.execute(
            "INSERT INTO api_keys (id, account_id, name, scope, secret_sha256)"
            " VALUES (%s, %s, 'SENDY_API_KEY', 'full', %s) ON CONFLICT (secret_sha256) DO NOTHING",
            (new_id(), home.recall("account_id"), hash_key(key)),
        )
