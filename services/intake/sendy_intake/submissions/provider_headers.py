"""Reads the headers by which applications instruct SendGrid, Postmark, Mailgun and SES.

Labels become tags. An instruction that Sendy would not carry out is refused if it changes what is sent, when or to
whom. The rest, such as a pool of addresses or tracking, are ignored.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from sendy_common.errors import SendyError, invalid
from sendy_common.fields import quoted
from sendy_common.fields.streams import DEFAULT_STREAM
from sendy_common.mail import smtpapi
from sendy_common.mail.words import decode_words

NAMES = rf"{smtpapi.NAME}|x-(?:pm|mailgun|ses)-[!-9;-~]*+"
# The provider would have removed these, so the recipient was never meant to see them.
PRIVATE_NAMES = rf"{smtpapi.NAME}|x-pm-(?:tag|message-stream|metadata-[!-9;-~]*+)|x-mailgun-(?:tag|variables)"

MAX_CHARACTERS = 32 * 1024

_FILL_IN = "Fill the values in before sending, or send a Sendy `template` through the API."
_SCHEDULE = "Send through the API with `scheduled_at`."
_UNSUBSCRIBE = "Choose a bulk stream with `Sendy-Stream`, which adds a link to unsubscribe."
_COPY = "Add the address as a recipient, or remove this."
_SENDGRID = {
    "sub|section|substitutions|template_id|dynamic_template_data|filters.templates?": _FILL_IN,
    "send_at|send_each_at": _SCHEDULE,
    "asm|asm_group_id|asm_groups_to_display|filters.subscriptiontrack": _UNSUBSCRIBE,
    "filters.footer": "Put the footer in the message, or in a template's layout.",
    "filters.bcc": _COPY,
    r"filters.bypass_\w+": "Remove it. Sendy always checks suppressions, and an unsubscribe stops only its own stream.",
}
_OTHERS = {
    "x-mailgun-(recipient-variables|template(-.*)?)": _FILL_IN,
    "x-mailgun-(deliver-by|delivery-time-optimize-period|time-zone-localize)": _SCHEDULE,
    "x-mailgun-deliver-within": "Send through the API with `expires_in`.",
    "x-mailgun-drop-message": "To send nothing, send to delivered@simulator.test.",
    "x-mailgun-archive-to": _COPY,
    "x-ses-list-management-options": _UNSUBSCRIBE,
}
_OFF = ("", "0", "no", "false")


@dataclass
class Instructions:
    tags: list[tuple[str, str]] = field(default_factory=list)
    streams: list[str] = field(default_factory=list)
    refusal: SendyError | None = None  # returned and not raised, since earlier releases took such mail


def read(headers: Iterable[tuple[str, str]]) -> Instructions:
    """Takes names as they were written, and unfolded values."""
    found, given, size = Instructions(), [], 0
    for name, value in headers:
        if re.fullmatch(NAMES, name, re.IGNORECASE):
            given.append((name, value))
            if (size := size + len(name) + len(value)) > MAX_CHARACTERS:
                too_long = f"`{name}` and headers like it come to over {MAX_CHARACTERS // 1024} KB. Shorten them."
                return Instructions(refusal=invalid(too_long, field=name))
    if given and (refusal := smtpapi.refusal(given)):
        return Instructions(refusal=refusal)
    try:
        for name, value in given:
            _read_one(found, name, decode_words(value).strip())
    except SendyError as error:
        return Instructions(refusal=invalid(error.message, field=error.field))
    found.tags = list(dict.fromkeys(found.tags))
    return found


def _read_one(found: Instructions, name: str, value: str) -> None:
    lower = name.lower()
    if not value:
        return
    if re.fullmatch(smtpapi.NAME, lower):
        found.tags += _of_sendgrid(_object(name, value))
    elif lower in ("x-pm-tag", "x-mailgun-tag"):
        found.tags.append(("tag", value))
    elif lower.startswith("x-pm-metadata-"):
        found.tags.append((name[len("x-pm-metadata-") :], value))
    elif lower == "x-pm-message-stream":
        found.streams.append(DEFAULT_STREAM if value.lower() == "outbound" else value)  # Postmark's own default
    elif lower == "x-mailgun-variables":
        found.tags += _as_tags(_object(name, value))
    elif lower == "x-ses-message-tags":
        pairs = (each.partition("=") for each in value.split(",") if each.strip())
        found.tags += [(label.strip(), text.strip()) for label, _, text in pairs]
    elif value.lower() not in (*_OFF, "{}") and (cure := _cure(_OTHERS, lower)):
        raise invalid(f"Sendy does not carry out `{name}`. {cure}", field=name)


def _of_sendgrid(given: dict[str, Any]) -> list[tuple[str, str]]:
    members = _by_name(given)
    asked = [name for name, value in members.items() if value]
    asked += [f"filters.{name}" for name, value in _by_name(members.get("filters")).items() if _is_on(value)]
    refused = {name: cure for name in asked if (cure := _cure(_SENDGRID, name))}
    if refused:
        names, cures = ", ".join(f"`{name[:60]}`" for name in list(refused)[:8]), dict.fromkeys(refused.values())
        raise invalid(f"Sendy does not carry out {names} in `X-SMTPAPI`. {' '.join(cures)}", field="X-SMTPAPI")
    categories = members.get("category") or []
    tags = [("category", _text(each)) for each in (categories if isinstance(categories, list) else [categories])]
    arguments = members.get("unique_args")
    return [*tags, *_as_tags(arguments if isinstance(arguments, dict) else {})]


def _by_name(given: object) -> dict[str, Any]:
    """Mailers fold the JSON anywhere, which leaves a space even inside a name."""
    return {"".join(name.split()).lower(): value for name, value in given.items()} if isinstance(given, dict) else {}


def _is_on(sendgrid_filter: object) -> bool:
    settings = _by_name(_by_name(sendgrid_filter).get("settings"))
    return _text(settings.get("enable", bool(settings or sendgrid_filter is True))).lower() not in _OFF


def _cure(cures: dict[str, str], name: str) -> str | None:
    return next((cure for names, cure in cures.items() if re.fullmatch(names, name)), None)


def _object(header: str, value: str) -> dict[str, Any]:
    for text in (value, "".join(value.split())):  # the second, for a fold inside an escape or a number
        try:
            given = json.loads(text, strict=False)
            json.dumps(given, ensure_ascii=False).encode()  # half a character cannot be stored
        except (ValueError, RecursionError):
            continue
        if isinstance(given, dict) or given == []:  # as PHP writes an empty object
            return given or {}
    raise invalid(f"`{header}` must be a JSON object, not {quoted(value)}.", field=header)


def _as_tags(given: dict[str, Any]) -> Iterator[tuple[str, str]]:
    return ((name, _text(value)) for name, value in given.items())


def _text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
