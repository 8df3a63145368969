import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, Self, Unpack, cast

import httpx

from sendy_client import calls, models, retrying
from sendy_client.calls import Keyed, Result, segment
from sendy_client.errors import SendyError


class AsyncSendy:
    """`Sendy` for asyncio, with the same methods."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        retries: int = calls.RETRIES,
        timeout: float = calls.TIMEOUT_SECONDS,
    ) -> None:
        self._http = httpx.AsyncClient(**calls.http_options(url, api_key, timeout))
        self._retries = retries

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def send(self, email: models.SendEmailRequest, key: str | None = None) -> models.Email:
        return cast(models.Email, await self.request("POST", "/emails", email, key=calls.new_key(key)))

    async def send_batch(self, emails: Sequence[models.SendEmailRequest], key: str | None = None) -> list[models.Email]:
        return list((await self.request("POST", "/emails/batch", list(emails), key=calls.new_key(key)))["data"])

    async def send_many(self, emails: Keyed, *, concurrency: int = calls.CONCURRENCY) -> list[Result]:
        sending = calls.Sending(emails, concurrency)

        async def work() -> None:
            for index, key, email in sending.turns():
                try:
                    sending.end(index, await self.send(email, key))
                except SendyError as error:
                    sending.end(index, error)

        async with asyncio.TaskGroup() as group:
            for _ in range(concurrency):
                group.create_task(work())
        return sending.results()

    async def get_email(self, id: str) -> models.Email:
        return cast(models.Email, await self.request("GET", f"/emails/{segment(id)}"))

    async def cancel_email(self, id: str) -> models.Email:
        return cast(models.Email, await self.request("POST", f"/emails/{segment(id)}/cancel", retry=True))

    async def get_job(self, id: str) -> models.Job:
        return cast(models.Job, await self.request("GET", f"/jobs/{segment(id)}"))

    async def get_credits(self) -> models.Credits:
        return cast(models.Credits, await self.request("GET", "/credits"))

    def emails(self, **filters: Unpack[models.ListEmailsQuery]) -> AsyncIterator[models.Email]:
        return self.every("/emails", filters)

    def jobs(self, **filters: Unpack[models.ListJobsQuery]) -> AsyncIterator[models.Job]:
        return self.every("/jobs", filters)

    def job_events(self, id: str) -> AsyncIterator[models.TimelineEntry]:
        return self.every(f"/jobs/{segment(id)}/events")

    def suppressions(self, **filters: Unpack[models.ListSuppressionsQuery]) -> AsyncIterator[models.Suppression]:
        return self.every("/suppressions", filters)

    def stats(self, **filters: Unpack[models.ListStatsQuery]) -> AsyncIterator[models.DailyStats]:
        return self.every("/stats", filters)

    async def every(self, path: str, filters: Mapping[str, object] | None = None) -> AsyncIterator[Any]:
        query = {"limit": calls.PAGE_SIZE, **(filters or {})}
        while True:
            page = await self.request("GET", path, query=query)
            for item in page["data"]:
                yield item
            if not (cursor := page.get("next_cursor")):
                return
            query["cursor"] = cursor

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, object] | None = None,
        key: str | None = None,
        retry: bool = False,
    ) -> dict[str, Any]:
        safe = retry or key is not None or method.upper() == "GET"
        request = calls.build(self._http, method, path, body, query, key)
        return await retrying.call_async(self._http, request, self._retries if safe else 0)
