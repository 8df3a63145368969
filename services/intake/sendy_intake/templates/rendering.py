"""Finds the templates that a request chose, and has them rendered."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from cachetools import LRUCache
from prometheus_client import Counter

from sendy_common.db.database import Database, Row
from sendy_common.errors import SendyError, invalid
from sendy_common.fairness.quotas import Turns
from sendy_common.fields import locales, quoted, storable
from sendy_common.fields.limits import MAX_SUBJECT_LENGTH
from sendy_intake.templates import samples, sources, store
from sendy_intake.templates.choice import Choice
from sendy_intake.templates.sandbox import Sandbox
from sendy_intake.templates.tasks import Check, Filling, Layer, Render, Rendered

CACHE_BYTES = 32 * 1024 * 1024
MAX_SOURCE_SIZE = 16 * 1024 * 1024  # of the different templates in one batch
_ENTRY_BYTES = 1000

RENDERED = Counter("sendy_templates_rendered", "Emails and previews rendered from a template.")


Outcome = Rendered | SendyError


class Order(NamedTuple):
    """One email to render."""

    choice: Choice
    wants_subject: bool = True
    unsubscribe_url: str | None = None


class Renderer:
    def __init__(self, db: Database, sandbox: Sandbox) -> None:
        self._db = db
        self._sandbox = sandbox
        self._rows: LRUCache[tuple[str, str | None, str, int], Row] = LRUCache(
            CACHE_BYTES, getsizeof=lambda row: row["size_bytes"] + _ENTRY_BYTES * len(row["sources"])
        )
        self._loading = Turns(1)

    async def render(self, account_id: str, revision: str | None, orders: Sequence[Order]) -> list[Outcome]:
        """`revision` is the account's `templates_revision`, as read since the request came."""
        task, size, refusals = Render([], []), 0, {}
        positions: dict[tuple[str, int, str], int] = {}
        for at, order in enumerate(orders):
            choice = order.choice
            if (key := (choice.id, choice.version, choice.locale)) not in positions:
                try:
                    layers = await self._layers(account_id, revision, choice)
                except SendyError as error:
                    if error.name != "invalid_request":
                        raise
                    refusals[at] = invalid(error.message, field="template")
                    continue
                positions[key] = len(task.layers)
                task.layers.append(layers)
                size += sum(len(each.subject) + len(each.html) + len(each.text) for each in layers)
                if size > MAX_SOURCE_SIZE:
                    raise invalid(f"The batch's templates come to over {MAX_SOURCE_SIZE // 2**20} MB. Split it.")
                if len(orders) > 1:
                    await asyncio.sleep(0)  # matching many locales takes a while
            task.emails.append(_filling(positions[key], order))
        outcomes = iter(await self._run(account_id, task) if task.emails else ())
        return [refusals.get(at) or next(outcomes) for at in range(len(orders))]

    async def preview(self, account_id: str, template: Row, choice: Choice) -> Rendered:
        """The template may have changes that are not saved."""
        rows = await self._with_layouts(account_id, await store.revision(self._db, account_id), template, check=True)
        [email] = await self._run(account_id, Render([_in_language(rows, choice)], [_filling(0, Order(choice))]))
        if isinstance(email, SendyError):
            raise invalid(email.message)
        return email

    async def variables(self, account_id: str, template: Row) -> tuple[list[str], dict[str, Any]]:
        """Their names, and a sample of each."""
        used: set[str] = set()
        uses = []
        for row in await self._with_layouts(account_id, await store.revision(self._db, account_id), template):
            answer = await self._sandbox.run(account_id, Check(sources.by_field(row["sources"]), wants_uses=True))
            used.update(name for name in answer.variables if row is template or name != "content")
            uses += answer.uses
        names = sorted(used - {"unsubscribe_url", "now", "today"})
        roots = {name.partition(".")[0] for name in names}
        return names, samples.values_for((path, kind) for path, kind in uses if path[0] in roots)

    async def _run(self, account_id: str, task: Render) -> list[Outcome]:
        outcomes = list(map(_outcome, (await self._sandbox.run(account_id, task)).emails))
        RENDERED.inc(sum(isinstance(each, Rendered) for each in outcomes))
        return outcomes

    async def _layers(self, account_id: str, revision: str | None, choice: Choice) -> list[Layer]:
        row = await self._find(account_id, revision, choice.id, choice.version)
        if not row:
            at_version = f" at version {choice.version}" if choice.version else ""
            raise invalid(f"The account has no `template` named `{choice.id}`{at_version}.")
        return _in_language(await self._with_layouts(account_id, revision, row, check=bool(choice.version)), choice)

    async def _with_layouts(self, account_id: str, revision: str | None, row: Row, *, check: bool = False) -> list[Row]:
        """From the inside out. Only the newest versions are known to fit their layouts."""
        rows = [row]
        while layout := rows[-1]["layout"]:
            found = await self._find(account_id, revision, layout.lower(), 0)
            if not found or len(rows) > sources.MAX_LAYOUT_DEPTH:
                problem = "is nested too deeply" if found else "does not exist"
                raise invalid(f"The `layout` {quoted(layout)} of this version of the template {problem}.")
            if check:
                sources.check_wraps(found["name"], found["sources"])
            rows.append(found)
        return rows

    async def _find(self, account_id: str, revision: str | None, id_or_name: str, version: int) -> Row | None:
        key = (account_id, revision, id_or_name, version)
        if row := self._rows.get(key):
            return row
        async with self._loading.of(account_id):
            if row := self._rows.get(key) or await store.find(self._db, account_id, id_or_name, version):
                self._rows[key] = row
        return row


def _in_language(rows: list[Row], choice: Choice) -> list[Layer]:
    locale = locales.choose(locales.preferences(choice.locale) or [], rows[0]["sources"].keys() - {sources.OWN})
    return [sources.in_language(row["name"], row["sources"], locale, row["version"]) for row in rows]


def _filling(layers: int, order: Order) -> Filling:
    return Filling(layers, order.choice.written_json, order.unsubscribe_url, order.wants_subject)


def _outcome(email: Rendered) -> Outcome:
    """A line break in a variable becomes a space in the subject, so it cannot start a header."""
    if email.refusal:
        return invalid(email.refusal, field="template")
    subject = email.subject.strip().replace("\r\n", " ")
    if len(subject) > MAX_SUBJECT_LENGTH:
        message = f"The template's `subject` renders to over {MAX_SUBJECT_LENGTH} characters. Shorten it."
        return invalid(message, field="template")
    email.subject = storable(subject, MAX_SUBJECT_LENGTH)
    return email
