"""Writes the emails of a draft that wait for a template, or for their unsubscribe link.

It happens once the key is known to be free, so that a replay needs no template.
"""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from functools import partial

from sendy_common.db.database import Row
from sendy_common.errors import SendyError, invalid
from sendy_common.fairness.off_loop import OffLoop
from sendy_common.fairness.quotas import Quota
from sendy_common.secrets.unsubscribe_links import UnsubscribeLinks
from sendy_intake.submissions.draft import Draft, DraftEmail, Unlinked, Unwritten
from sendy_intake.templates.rendering import Order, Renderer
from sendy_intake.templates.tasks import Rendered

# A small request can render to megabytes, so those have a quota of their own.
MAX_BYTES = 120 * 1024 * 1024
ASSURED_BYTES = 2 * 1024 * 1024

# Within both, a message is composed on the event loop. Headers cost far more for their size than a body.
INLINE_REQUEST_BYTES = 8 * 1024
INLINE_RENDERED_BYTES = 64 * 1024

_NO_LINK = "The body has {{ unsubscribe_url }}, which Sendy gives only to an email with one recipient. Send a batch."


class Writer:
    def __init__(self, renderer: Renderer, links: UnsubscribeLinks) -> None:
        self._renderer = renderer
        self._links = links
        self._bytes = Quota("rendered bytes", MAX_BYTES, ASSURED_BYTES)
        self._off_loop = OffLoop("templates")

    async def write(self, draft: Draft, facts: Row, in_use: ExitStack) -> None:
        """`facts` are from the draft's review. The account's quota is taken until `in_use` closes."""
        for email in draft.emails:
            if isinstance(email.unwritten, Unlinked) and email.stream in facts["bulk_streams"]:
                if not (link := self._link(email)):
                    raise invalid(email.unwritten.where + _NO_LINK, field="to")
                email.content = await self._off_loop.run(draft.account_id, partial(email.unwritten.compose, link))
        if not (orders := self._orders(draft, facts["bulk_streams"])):
            return
        rendered = await self._renderer.render(draft.account_id, facts["templates_revision"], orders)
        size_bytes = sum(each.size for each in rendered)
        in_use.enter_context(self._bytes.take(draft.account_id, size_bytes))
        if draft.request_bytes > INLINE_REQUEST_BYTES or size_bytes > INLINE_RENDERED_BYTES:
            await self._off_loop.run(draft.account_id, partial(_compose, draft, rendered))
        else:
            _compose(draft, rendered)

    def _orders(self, draft: Draft, bulk_streams: Collection[str]) -> list[Order]:
        orders = []
        for email in draft.emails:
            if isinstance(waiting := email.unwritten, Unwritten):
                link = self._link(email) if email.stream in bulk_streams else None
                orders.append(Order(waiting.choice, waiting.where, not waiting.own_subject, link))
        return orders

    def _link(self, email: DraftEmail) -> str | None:
        """Recipients share one body, so only a lone one can have their link in it."""
        return self._links.link(email.job_ids[0]) if len(email.recipients) == 1 else None


def _compose(draft: Draft, rendered: Sequence[Rendered]) -> None:
    parts_in_order = iter(rendered)
    for email in draft.emails:
        if isinstance(waiting := email.unwritten, Unwritten):
            parts = next(parts_in_order)
            if not (parts.html or parts.text):
                raise invalid(f"{waiting.where}With these variables, `template` renders to an empty body.")
            email.template, email.template_version = parts.template, parts.template_version
            email.subject = parts.subject = waiting.own_subject or parts.subject
            try:
                email.content = waiting.compose(parts)
            except SendyError as error:
                raise invalid(waiting.where + error.message) from None
