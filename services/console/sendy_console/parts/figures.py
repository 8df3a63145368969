"""An account's daily figures, summed for the overview's charts and tables."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta

from sendy.intake.v1 import stats_pb2 as pb
from sendy_common.errors import invalid
from sendy_console.parts import charts
from sendy_console.parts.paging import all_pages
from sendy_console.web.context import Context

COLUMNS = ("accepted", "failed", "delivered", "soft_bounced", "bounced", "complained", "unsubscribed")
PERIODS = ("7", "30", "90")
DEFAULT_PERIOD = "30"


def last_days(count: int) -> list[date]:
    """Oldest first, ending with today."""
    today = datetime.now(UTC).date()
    return [today - timedelta(days=back) for back in reversed(range(count))]


@dataclass
class Figures:
    """`by_day` and `total` count only the chosen stream, if there is one."""

    stream: str
    by_day: dict[date, Counter[str]]
    by_stream: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    total: Counter[str] = field(default_factory=Counter)

    def add(self, rows: Iterable[pb.DailyStats]) -> None:
        for row in rows:
            counts = {name: getattr(row, name) for name in COLUMNS}
            self.by_stream[row.stream].update(counts)
            if self.stream in ("", row.stream):
                self.by_day[date.fromisoformat(row.date)].update(counts)
                self.total.update(counts)

    def chart(self, names: Sequence[str]) -> charts.BarChart:
        return charts.stacked_bars(list(self.by_day.values()), names)

    def percent(self, name: str) -> float:
        """Of all finished jobs, since an address that a relay refuses bounces without being accepted."""
        return 100 * self.total[name] / max(1, self.total["accepted"] + self.total["failed"])


async def read_figures(ctx: Context) -> Figures:
    period = ctx.query("days") or DEFAULT_PERIOD
    if period not in PERIODS:
        raise invalid(f"The period must be one of {', '.join(PERIODS)} days.")
    days = last_days(int(period))
    figures = Figures(ctx.query("stream"), {day: Counter() for day in days})
    async for page in _pages(ctx, start=days[0].isoformat(), end=days[-1].isoformat()):
        figures.add(page.data)
    return figures


async def is_new_account(ctx: Context, figures: Figures) -> bool:
    """Whether no email of the account's has ever been accepted."""
    if any(counts["accepted"] for counts in figures.by_stream.values()):
        return False
    async for page in _pages(ctx):
        if any(row.accepted for row in page.data):
            return False
    return True


def _pages(ctx: Context, start: str = "", end: str = "") -> AsyncIterator[pb.StatsList]:
    if ctx.site.for_operator:
        wanted = pb.ListAllStatsRequest(account_id=ctx.id, start=start, end=end)
        return all_pages(ctx, ctx.api.all_stats.ListAllStats, wanted)
    return all_pages(ctx, ctx.api.stats.ListStats, pb.ListStatsRequest(start=start, end=end))
