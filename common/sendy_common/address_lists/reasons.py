"""Works out why an entry is on another provider's suppression list."""

import re
import unicodedata
from collections.abc import Sequence

SOFT_BOUNCE = "soft_bounce"
SUBSCRIBED = "subscribed"  # a list of contacts also has those who still want mail

# Names are as `plain` leaves them.
REASON_HEADINGS = {
    *("reason", "suppressionreason", "bouncereason", "type", "bouncetype", "source", "status", "event"),
    *("code", "statuscode", "errorcode", "smtpcode", "error", "diagnosticcode"),
}
REASONS = {
    **dict.fromkeys(("hardbounce", "hardbounced", "hard", "bouncerule", "permanent", "bademailaddress"), "hard_bounce"),
    "cleaned": "hard_bounce",  # Mailchimp's word
    **dict.fromkeys(("complaint", "complained", "spamcomplaint", "spamreport", "spam", "abuse"), "complaint"),
    **dict.fromkeys(("manual", "manualsuppression", "manuallyadded"), "manual"),
    **dict.fromkeys(("unsubscribe", "unsubscribed", "unsub"), "unsubscribe"),
    **dict.fromkeys(("softbounce", "softbounced", "soft", "transient", "temporary", "deferred"), SOFT_BOUNCE),
}
_WANTS_MAIL = {"subscribed", "resubscribed", "subscriber", "optin", "optedin"}
# These may also describe an entry of a suppression list, so they count only where the row gives no reason.
_IS_WELL = {"active", "confirmed", "valid", "verified", "ok", "deliverable", "delivered", "sent", "opened", "clicked"}
_STATUS_HEADING = re.compile("status|state|subscription|consent")
_YES, _NO = {"true", "yes", "y", "1"}, {"false", "no", "n", "0"}
# Headings of columns of yes and no, each with the answers that mean that the person still gets mail.
_FLAGS = {
    **dict.fromkeys(("subscribed", "issubscribed", "optin", "optedin"), _YES),
    **dict.fromkeys(("unsubscribed", "isunsubscribed", "optout", "optedout", "suppressed", "blocked"), _NO),
    **dict.fromkeys(("bounced", "complained"), _NO),
}
_ANY_BOUNCE = {"bounce", "bounced"}
_SENDGRID_SPAM_REPORT = {"created", "email", "ip"}

_STATUS = r"[45]\.[0-7]\.\d{1,3}(?![.\d])"  # RFC 3463
_CODE_ALONE = re.compile(rf"{_STATUS}|[45][0-5]\d(\.0+)?")
_WITH_STATUS = re.compile(rf"(?:^|\b[45]\d\d[ -]+#?)({_STATUS})")
_REPLY = re.compile(r"(?:smtp; ?)?([45])[0-5]\d[ :-]", re.IGNORECASE)
# A spreadsheet takes 5.1.1 for a date, and saves it as 05.01.2001, 5/1/01 or 2001-01-05.
_DATE = re.compile(r"(\d\d?[./-]\d\d?[./-](20)?\d\d|20\d\d[./-]\d\d?[./-]\d\d?)([ T]0?0:00.*)?")


class DamagedReason(Exception):
    """The row's reason was there, and can no longer be read."""


def plain(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def reason_in(headings: Sequence[str], cells: Sequence[str]) -> str | None:
    """A reason of Sendy's, SOFT_BOUNCE or SUBSCRIBED, or None if the row gives none. Cells may outnumber headings."""
    reason = _reason_to_block(headings, cells)
    if reason not in (None, "manual"):  # a contact's `source` may be manual too
        return reason
    row = [(name, plain(cell)) for name, cell in zip(headings, cells, strict=False)]
    states = {cell for name, cell in row if name in REASON_HEADINGS or _STATUS_HEADING.search(name)}
    states |= {*map(plain, cells[len(headings) :])}
    flags = [cell in _FLAGS[name] for name, cell in row if name in _FLAGS and cell in _YES | _NO]
    is_blocked = not all(flags) or any(REASONS.get(state, "manual") != "manual" for state in states)
    if not is_blocked and (flags or states & _WANTS_MAIL or (states & _IS_WELL and not reason)):
        return SUBSCRIBED
    return reason


def _reason_to_block(headings: Sequence[str], cells: Sequence[str]) -> str | None:
    if set(headings) == _SENDGRID_SPAM_REPORT:
        return "complaint"
    headed = [cell for name, cell in zip(headings, cells, strict=False) if name in REASON_HEADINGS]
    said = headed or cells[len(headings) :]
    words = [plain(cell) for cell in said]
    if named := next(filter(None, map(REASONS.get, words)), None):
        return named
    # Under no heading, a bare number could be anything.
    if judged := _by_codes(headed or [cell for cell in said if _WITH_STATUS.search(cell)]):
        return judged
    for name, cell in zip(headings, cells, strict=False):
        if name in ("status", "statuscode") and _DATE.fullmatch(cell):
            raise DamagedReason(f"A spreadsheet has turned its status into the date {cell}. Import the original file.")
    return "hard_bounce" if _ANY_BOUNCE.intersection(words) else None


def _by_codes(said: Sequence[str]) -> str | None:
    from sendy_common.mail.hardness import is_hard  # slow to load, and every command loads this file

    code = next(filter(_CODE_ALONE.fullmatch, said), "")
    status = next((found[1] for cell in said if (found := _WITH_STATUS.search(cell))), "")
    reply = next((found[1] for cell in said if (found := _REPLY.match(cell))), "")
    if not (code or status or reply):
        return None
    if (status or code or reply).startswith("4"):
        return SOFT_BOUNCE
    text = " ".join(cell for cell in said if not _CODE_ALONE.fullmatch(cell))
    if not (code or status):
        return "hard_bounce" if is_hard("", text) else None
    # To be on a list of bounces is the provider's word that it is permanent, unless the code is for policy or size.
    permanent = not (status.startswith("5.7.") or code.startswith("552"))
    return "hard_bounce" if is_hard(status, text, called_permanent=permanent) else SOFT_BOUNCE
