"""Django's mail through Sendy: `EMAIL_BACKEND = "sendy_client.django.EmailBackend"`."""

from collections.abc import Sequence
from email.message import Message
from email.utils import formataddr, getaddresses
from typing import Any, cast

from django.conf import settings
from django.core.mail.backends.base import BaseEmailBackend

from sendy_client.errors import SendyError
from sendy_client.models import SendEmailRequest
from sendy_client.synchronous import Sendy

RETRIES = 4  # few, since a page is often waiting


class EmailBackend(BaseEmailBackend):  # type: ignore[misc]
    """A message may have `idempotency_key`, and `sendy` for further members such as `stream` or `template`.

    Once it is sent, `sendy_email` is Sendy's answer.
    """

    def __init__(self, fail_silently: bool = False, **options: Any) -> None:
        super().__init__(fail_silently=fail_silently)
        self._options = {
            "url": getattr(settings, "SENDY_API_URL", None),
            "api_key": getattr(settings, "SENDY_API_KEY", None),
            "retries": getattr(settings, "SENDY_RETRIES", RETRIES),
        }
        self._options |= {name: options[name] for name in self._options.keys() & options}
        self._client: Sendy | None = None

    def open(self) -> bool:
        opened = self._client is None
        self._client = self._client or self._connect()
        return opened

    def close(self) -> None:
        if self._client:
            self._client.close()
            self._client = None

    def send_messages(self, email_messages: Sequence[Any]) -> int:
        if self._client:
            return sum(self._send(self._client, message) for message in email_messages)
        with self._connect() as client:
            return sum(self._send(client, message) for message in email_messages)

    def _connect(self) -> Sendy:
        return Sendy(**cast(Any, self._options))

    def _send(self, client: Sendy, message: Any) -> bool:
        if not message.recipients():
            return False
        headers = {name.lower(): (name, str(value)) for name, value in message.extra_headers.items()}
        _, header_key = headers.pop("sendy-idempotency-key", (None, None))
        key = getattr(message, "idempotency_key", header_key)
        try:
            message.sendy_email = client.send(_as_request(message, headers), None if key is None else str(key))
        except SendyError:
            if not self.fail_silently:
                raise
            return False
        return True


def _as_request(message: Any, headers: dict[str, tuple[str, str]]) -> SendEmailRequest:
    # Django's texts may be lazy, hence `str`. As in its own backend, a header wins over the attribute.
    request: dict[str, Any] = {name: list(map(str, getattr(message, name))) for name in ("to", "cc", "bcc", "reply_to")}
    request["from"] = headers.pop("from")[1] if "from" in headers else str(message.from_email)
    request["subject"] = str(message.subject)
    if "reply-to" in headers:
        request["reply_to"] = [formataddr(each) for each in getaddresses([headers.pop("reply-to")[1]])]
    request["headers"] = dict(headers.values())
    request["attachments"] = [_attachment(each) for each in message.attachments]
    for content, kind in ((message.body, f"text/{message.content_subtype}"), *getattr(message, "alternatives", ())):
        member = {"text/plain": "text", "text/html": "html"}.get(kind)
        if member and not request.get(member):
            request[member] = content.decode() if isinstance(content, bytes) else str(content)
        else:  # such as an invitation, which mail programs also take as a file
            request["attachments"].append(_attachment((None, content, kind)))
    return cast(SendEmailRequest, request | getattr(message, "sendy", {}))


def _attachment(given: Any) -> dict[str, Any]:
    if isinstance(given, Message):
        content = given.get_payload(decode=True)
        if given.get_content_type() == "message/rfc822":
            content = cast(Message, given.get_payload(0)).as_bytes()
        described = [f'{name}="{value}"' for name in ("charset", "method") if (value := given.get_param(name))]
        return {
            "filename": given.get_filename(""),
            "content": content,
            "content_type": "; ".join((given.get_content_type(), *described)),
            "content_id": given.get("Content-ID", ""),
        }
    filename, content, kind = given
    if isinstance(content, str):
        content = content.encode()
        kind += "; charset=utf-8" if kind.startswith("text/") and "charset" not in kind else ""
    elif not isinstance(content, bytes):  # an email, Django's or the standard library's
        content = (content if isinstance(content, Message) else content.message()).as_bytes()
    return {"filename": str(filename or ""), "content": content, "content_type": kind or ""}
