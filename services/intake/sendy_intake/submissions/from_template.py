"""Writes the emails of a draft that wait for a template, or for their unsubscribe link.

It happens once the key is known to be free, so that a replay needs no template.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial

from sendy_common.db.database import Row
from sendy_common.errors import SendyError, bad_batch, invalid
from sendy_common.fairness.off_loop import OffLoop
from sendy_common.fairness.quotas import Quota
from sendy_common.secrets.unsubscribe_links import UnsubscribeLinks
from sendy_intake.submissions.draft import Draft, DraftEmail, Unlinked, Unwritten
from sendy_intake.templates.rendering import Order, Outcome, Renderer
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
        orders: dict[int, Order] = {}
        links: dict[int, str | SendyError] = {}
        for position, email in enumerate(draft.emails):
            is_bulk = email.stream in facts["bulk_streams"]
            # Recipients share one body, so only a lone one can have their link in it.
            link = self._links.link(email.job_ids[0]) if is_bulk and len(email.recipients) == 1 else None
            if isinstance(waiting := email.unwritten, Unwritten):
                orders[position] = Order(waiting.choice, not waiting.own_subject, link)
            elif waiting and is_bulk:
                links[position] = link or invalid(_NO_LINK, field="to")
        rendered = await self._renderer.render(draft.account_id, facts["templates_revision"], list(orders.values()))
        size_bytes = sum(each.size for each in rendered if isinstance(each, Rendered))
        in_use.enter_context(self._bytes.take(draft.account_id, size_bytes))
        compose = partial(_compose_all, draft, {**links, **dict(zip(orders, rendered, strict=True))})
        if draft.request_bytes > INLINE_REQUEST_BYTES or size_bytes > INLINE_RENDERED_BYTES:
            await self._off_loop.run(draft.account_id, compose)
        else:
            compose()


def _compose_all(draft: Draft, awaited: Mapping[int, Outcome | str]) -> None:
    """Takes what each email waited for, by its position."""
    faults = {}
    for position, given in awaited.items():
        try:
            _compose(draft.emails[position], given)
        except SendyError as error:
            faults[position] = error
    if faults:
        raise bad_batch(faults) if draft.is_batch else faults[0]


def _compose(email: DraftEmail, given: Outcome | str) -> None:
    match email.unwritten, given:
        case _, SendyError() as refusal:
            raise refusal
        case Unlinked() as waiting, str() as link:
            email.content = waiting.compose(link)
        case Unwritten() as waiting, Rendered() as parts:
            if not (parts.html or parts.text):
                raise invalid("With these variables, `template` renders to an empty body.", field="template")
            email.template, email.template_version = parts.template, parts.template_version
            email.subject = parts.subject = waiting.own_subject or parts.subject
            email.content = waiting.compose(parts)
