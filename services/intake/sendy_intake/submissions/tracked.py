"""Rewrites the emails of a draft whose streams track opens or clicks.

It works on the composed message, once the stream's settings are known, so mail that is not tracked pays nothing for it.
"""

import re
from functools import partial

from prometheus_client import Counter

from sendy_common.db.database import Row
from sendy_common.fairness.off_loop import OffLoop
from sendy_common.mail.parts import Part, parse
from sendy_common.secrets.tracking_links import PATH, TrackingLinks
from sendy_intake.submissions.compose import text_part
from sendy_intake.submissions.draft import Draft, DraftEmail
from sendy_intake.tracking.rewriting import Tracking, tracked_html

TRACKED = Counter("sendy_emails_tracked", "Emails whose HTML was rewritten for opens or clicks.")

MAX_HTML_BYTES = 4 * 1024 * 1024  # the parser holds the interpreter until it is done

_IN_BRACKETS = re.compile(r"<([^<>]*)>")


class Tracker:
    def __init__(self, links: TrackingLinks) -> None:
        self._links = links
        self._off_loop = OffLoop("tracking")

    async def track(self, draft: Draft, facts: Row) -> None:
        """`facts` are from the draft's review. Afterwards no email is `trackable`, so this happens once."""
        wanted = {stream: Tracking(*settings) for stream, settings in facts["tracking"].items()}
        chosen = [email for email in draft.emails if email.trackable and (email.stream in wanted or email.resend_of)]
        for email in draft.emails:
            email.trackable = False
        if chosen and self._links.public_url:
            await self._off_loop.run(draft.account_id, partial(self._rewrite_all, chosen, wanted))

    def _rewrite_all(self, emails: list[DraftEmail], wanted: dict[str, Tracking]) -> None:
        for email in emails:
            email.content = self._rewritten(email, wanted.get(email.stream, Tracking(False, False)))

    def _rewritten(self, email: DraftEmail, wanted: Tracking) -> bytes:
        content, message = email.content, parse(email.content)
        part = _html_part(message)
        if part is None or part.body is None or len(part.body.view) > MAX_HTML_BYTES:
            return content
        html = part.text()
        # A resend is tracked only if its message was, and then for itself and not for the job that it repeats.
        if email.resend_of and self._links.public_url + PATH not in html:
            return content
        unsubscribing = _IN_BRACKETS.findall(message.head.first_value("list-unsubscribe").decode(errors="replace"))
        html = tracked_html(html, email.job_ids[0], wanted, self._links, unsubscribing)
        written = b"".join(text_part("html", html.encode(errors="replace")))
        TRACKED.inc()
        return b"".join(
            (
                memoryview(content)[: part.body.start - len(part.separator) - len(part.head.block)],
                part.head.without("content-type|content-transfer-encoding"),
                written,
                b"\r\n" if part is message and not written.endswith(b"\r\n") else b"",
                memoryview(content)[part.body.end :],
            )
        )


def _html_part(part: Part) -> Part | None:
    """The email's own HTML: no attachment, and nothing inside an attached message."""
    if part.content_type == "text/html":
        return None if part.head.first_value("content-disposition") else part
    inner = (_html_part(piece) for piece in part.pieces if part.boundary and isinstance(piece, Part))
    return next(filter(None, inner), None)
