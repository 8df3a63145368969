"""The gRPC methods on figures."""

from dataclasses import dataclass

from sendy.common.v1.types_pb2 import PageRequest
from sendy.intake.v1 import stats_pb2 as pb
from sendy_common.db.database import Database
from sendy_common.db.days import DayPage, day_of_cursor
from sendy_common.errors import bad_field
from sendy_common.fields import field_id, one_line, page_size
from sendy_common.fields.streams import stream_name
from sendy_common.rpc.auth import Caller
from sendy_intake.figures import rates_store, store
from sendy_intake.tables import FIGURES

RECOUNT_SECONDS = 25


@dataclass
class Stats:
    db: Database

    async def list_stats(self, request: pb.ListStatsRequest, caller: Caller) -> pb.StatsList:
        return await self._list(request, caller.account_id, caller)

    async def list_all_stats(self, request: pb.ListAllStatsRequest, caller: Caller) -> pb.StatsList:
        account_id = field_id("account_id", request.account_id) if request.account_id else None
        return await self._list(request, account_id, caller)

    async def _list(
        self, request: pb.ListStatsRequest | pb.ListAllStatsRequest, account_id: str | None, caller: Caller
    ) -> pb.StatsList:
        page = DayPage.of(request)
        stream = stream_name("stream", request.stream) if request.stream else ""
        template = one_line("template", request.template.strip().lower(), 256)
        filters = {"account_id": account_id or "", "stream": stream, "template": template}
        by_template = request.by == "template"
        async with self.db.search(caller.account_id) as tx:
            rows, cursor = page.cut(
                await store.list_figures(tx, filters, "template" if by_template else "stream", page)
            )
        data = [
            pb.DailyStats(
                date=str(row["day"]),
                account_id=None if caller.account_id else row["account_id"],
                stream=stream if by_template else row["stream"],
                template=row["stream"] if by_template else None,
                # Only jobs that were written by hand can take a figure under zero, and the audit reports those.
                **{name: max(0, row[name]) for name in FIGURES},
            )
            for row in rows
            if any(row[name] for name in FIGURES)
        ]
        return pb.StatsList(data=data, next_cursor=cursor)

    async def list_bounce_rates(self, request: pb.ListBounceRatesRequest, _: Caller) -> pb.BounceRateList:
        if request.min_jobs < 0:
            raise bad_field("min_jobs", "cannot be negative.")
        limit = page_size(request.limit)
        account_id = request.account_id and field_id("account_id", request.account_id)
        async with self.db.search("") as tx:
            rows = await rates_store.list_worst(tx, request.min_jobs, limit, account_id)
        return pb.BounceRateList(data=[pb.BounceRate(**row) for row in rows])

    async def list_stats_differences(self, request: PageRequest, _: Caller) -> pb.StatsDifferenceList:
        async with self.db.search("", RECOUNT_SECONDS) as tx:
            day = await store.last_day_before(tx, day_of_cursor(request.cursor))
            rows = await store.list_missing(tx, day) if day else []
        data = [
            pb.StatsDifference(
                date=str(day),
                account_id=row["account_id"],
                stream=row["stream"],
                template=row["template"],
                figure=name,
                missing=row[name],
            )
            for row in rows
            for name in FIGURES
            if row[name]
        ]
        return pb.StatsDifferenceList(data=data, next_cursor=str(day or ""))
