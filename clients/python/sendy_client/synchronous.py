from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, Unpack, cast

import httpx

from sendy_client import calls, models, retrying
from sendy_client.calls import Keyed, Result, segment
from sendy_client.errors import SendyError


class Sendy:
    """Threads may share one. `url` and `api_key` default to SENDY_API_URL and SENDY_API_KEY."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        retries: int = calls.RETRIES,
        timeout: float = calls.TIMEOUT_SECONDS,
    ) -> None:
        self._http = httpx.Client(**calls.http_options(url, api_key, timeout))
        self._retries = retries

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def send(self, email: models.SendEmailRequest, key: str | None = None) -> models.Email:
        """Give a `key` that names the occasion, such as `receipt/1042`. A made-up one covers only this call."""
        return cast(models.Email, self.request("POST", "/emails", email, key=calls.new_key(key)))

    def send_batch(self, emails: Sequence[models.SendEmailRequest], key: str | None = None) -> list[models.Email]:
        """Up to 100 under one key, all or none."""
        return list(self.request("POST", "/emails/batch", list(emails), key=calls.new_key(key))["data"])

    def send_many(self, emails: Keyed, *, concurrency: int = calls.CONCURRENCY) -> list[Result]:
        """Sends each email under its own key, so a rerun mails nobody twice. Results are in the order given."""
        sending = calls.Sending(emails, concurrency)

        def work() -> None:
            for index, key, email in sending.turns():
                try:
                    sending.end(index, self.send(email, key))
                except SendyError as error:
                    sending.end(index, error)

        with ThreadPoolExecutor(concurrency) as threads:
            try:
                for worker in [threads.submit(work) for _ in range(concurrency)]:
                    worker.result()
            finally:
                sending.abandon()  # so that Ctrl-C starts no more
        return sending.results()

    def get_email(self, id: str) -> models.Email:
        return cast(models.Email, self.request("GET", f"/emails/{segment(id)}"))

    def cancel_email(self, id: str) -> models.Email:
        return cast(models.Email, self.request("POST", f"/emails/{segment(id)}/cancel", retry=True))

    def get_job(self, id: str) -> models.Job:
        return cast(models.Job, self.request("GET", f"/jobs/{segment(id)}"))

    def get_credits(self) -> models.Credits:
        return cast(models.Credits, self.request("GET", "/credits"))

    def emails(self, **filters: Unpack[models.ListEmailsQuery]) -> Iterator[models.Email]:
        return self.every("/emails", filters)

    def jobs(self, **filters: Unpack[models.ListJobsQuery]) -> Iterator[models.Job]:
        return self.every("/jobs", filters)

    def job_events(self, id: str) -> Iterator[models.TimelineEntry]:
        return self.every(f"/jobs/{segment(id)}/events")

    def suppressions(self, **filters: Unpack[models.ListSuppressionsQuery]) -> Iterator[models.Suppression]:
        return self.every("/suppressions", filters)

    def stats(self, **filters: Unpack[models.ListStatsQuery]) -> Iterator[models.DailyStats]:
        return self.every("/stats", filters)

    def every(self, path: str, filters: Mapping[str, object] | None = None) -> Iterator[Any]:
        """The items of any list. Each page is fetched when it is reached."""
        query = {"limit": calls.PAGE_SIZE, **(filters or {})}
        while True:
            page = self.request("GET", path, query=query)
            yield from page["data"]
            if not (cursor := page.get("next_cursor")):
                return
            query["cursor"] = cursor

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, object] | None = None,
        key: str | None = None,
        retry: bool = False,
    ) -> dict[str, Any]:
        """Any route below `/v1`. It is retried if it is a GET, has a `key`, or `retry` says that twice is safe."""
        safe = retry or key is not None or method.upper() == "GET"
        request = calls.build(self._http, method, path, body, query, key)
        return retrying.call(self._http, request, self._retries if safe else 0)
