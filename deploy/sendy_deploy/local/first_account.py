"""The account that the first start makes."""

import httpx

from sendy_deploy.local.home import Home

CREDITS = 10_000
DOMAIN = "example.com"


async def ensure_first_account(home: Home, admin_url: str, admin_key: str) -> str:
    """Returns its API key. Each step can be repeated, in case an earlier start was cut short."""
    if api_key := home.recall("api_key"):
        return api_key
    headers = {"Authorization": f"Bearer {admin_key}"}
    async with httpx.AsyncClient(
        base_url=f"{admin_url}/v1/admin", headers=headers, trust_env=False, timeout=60
    ) as admin:

        async def post(path: str, **body: object) -> dict[str, str]:
            response = await admin.post(path, json=body)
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
