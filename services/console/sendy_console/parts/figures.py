"""An account's daily figures, summed for the overview's charts and tables."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Any

from sendy.intake.v1 import stats_pb2 as pb
from sendy_common.errors import invalid
from sendy_console.parts import charts
from sendy_console.parts.paging import all_pages
from sendy_console.web.context import Context

COLUMNS = ("accepted", "failed", "delivered", "soft_bounced", "bounced", "complained", "unsubscribed")
TRACKED = ("opened", "clicked")
PERIODS = ("7", "30", "90")
DEFAULT_PERIOD = "30"


def last_days(count: int) -> list[date]:
    """Oldest first, ending with today."""
    today = datetime.now(UTC).date()
    return [today - timedelta(days=back) for back in reversed(range(count))]


@dataclass
class Figures:
    """All but `by_stream` count only the chosen stream, if there is one."""

    stream: str
    by_day: dict[date, Counter[str]]
    by_stream: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    by_template: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    total: Counter[str] = field(default_factory=Counter)

    def add(self, rows: Iterable[pb.DailyStats]) -> None:
        for row in rows:
            counts = _counts(row)
            self.by_stream[row.stream].update(counts)
            if self.stream in ("", row.stream):
                self.by_day[date.fromisoformat(row.date)].update(counts)
                self.total.update(counts)

    def chart(self, names: Sequence[str]) -> charts.BarChart:
        return charts.stacked_bars(list(self.by_day.values()), names)

    def percent(self, name: str) -> float:
        return 100 * self.total[name] / max(1, self.sent)

    @property
    def sent(self) -> int:
        """An address that a relay refuses bounces without being accepted. Other failed jobs never left."""
        return self.total["accepted"] + self.total["refused"]

    @property
    def columns(self) -> tuple[str, ...]:
        return (*COLUMNS, *(name for name in TRACKED if any(counts[name] for counts in self.by_stream.values())))


def _counts(row: pb.DailyStats) -> dict[str, int]:
    return {name: getattr(row, name) for name in (*COLUMNS, *TRACKED, "refused")}


async def read_figures(ctx: Context) -> Figures:
    period = ctx.query("days") or DEFAULT_PERIOD
    if period not in PERIODS:
        raise invalid(f"The period must be one of {', '.join(PERIODS)} days.")
    days = last_days(int(period))
    figures = Figures(ctx.query("stream"), {day: Counter() for day in days})
    start, end = days[0].isoformat(), days[-1].isoformat()
    async for page in _pages(ctx, start=start, end=end):
        figures.add(page.data)
    if figures.total.total():
        async for page in _pages(ctx, start=start, end=end, by="template", stream=figures.stream):
            for row in page.data:
                figures.by_template[row.template].update(_counts(row))
    return figures


async def is_new_account(ctx: Context, figures: Figures) -> bool:
    """Whether no email of the account's has ever been accepted."""
    if any(counts["accepted"] for counts in figures.by_stream.values()):
        return False
    async for page in _pages(ctx):
        if any(row.accepted for row in page.data):
            return False
    return True


def _pages(ctx: Context, **filters: Any) -> AsyncIterator[pb.StatsList]:
    if ctx.site.for_operator:
        wanted = pb.ListAllStatsRequest(account_id=ctx.id, **filters)
        return all_pages(ctx, ctx.api.all_stats.ListAllStats, wanted)
    return all_pages(ctx, ctx.api.stats.ListStats, pb.ListStatsRequest(**filters))
