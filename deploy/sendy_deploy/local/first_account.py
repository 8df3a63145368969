"""The account that the first start makes."""

import asyncio
import os
import re
from functools import partial
from typing import Any

import httpx
import psycopg

from sendy_deploy.local import StartError
from sendy_deploy.local.home import Home
from sendy_deploy.local.postgres import database_url

TRIES = 120


async def call(method: str, url: str, key: str, **body: object) -> dict[str, Any]:
    """Waits out a 503, since the services start together. A 409 means that an earlier start did it."""
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=60) as client:  # plain HTTP on loopback
        for _ in range(TRIES):
            response = await client.request(method, url, json=body or None, headers={"Authorization": f"Bearer {key}"})
            if response.status_code != 503:
                break
            await asyncio.sleep(0.25)
    if response.is_error and response.status_code != 409:
        raise StartError(f"Could not make the first account: {response.text}")
    return dict(response.json())


async def ensure_first_account(
    home: Home, admin_url: str, admin_key: str, name: str, credits: int, *, trusted_domain: str = ""
) -> str:
    """Returns its API key. Each step can be repeated, in case an earlier start was cut short."""
    if api_key := home.recall("api_key"):
        return api_key
    post, accounts = partial(call, "POST", key=admin_key), f"{admin_url}/v1/admin/accounts"
    account_id = home.recall("account_id") or home.remember("account_id", (await post(accounts, name=name))["id"])
    await post(f"{accounts}/{account_id}/credits", amount=credits, reference="first start")
    if trusted_domain:
        await post(f"{accounts}/{account_id}/domains", name=trusted_domain)
    key = await post(f"{accounts}/{account_id}/api-keys", name=name[:40], scope="full")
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
