"""What keeps other sites out."""

import re

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_POLICY = (
    "default-src 'none'; style-src {styles}; script-src 'self'; img-src {images}; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY.format(styles="'self'", images="'self'"),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}
# A frame's document is under its page's policy as well as its own, and mail is styled inline.
FRAME_HEADERS = {"content-security-policy": _POLICY.format(styles="'self' 'unsafe-inline'", images="'self' data:")}
_FRAME_HEAD = (
    '<!doctype html><meta http-equiv="content-security-policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'none'\">"
)
# Of two attributes with one name the first counts. The sandbox forbids a new window, so the link does nothing.
_DEAD_LINK = r'\g<0> href="about:blank" target="_blank" '
_LINK = re.compile(r"<(a|area)(?=[\s/>])", re.IGNORECASE)
# No policy stops these from opening a connection, which would tell the sender that the mail was read.
_CONNECTS = re.compile(r"<(?=(link|i?frame)[\s/>])", re.IGNORECASE)
# Browsers read both `//host` and `/\host` as another site.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


def with_security_headers(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def add_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                # Only static files have an ETag.
                headers["cache-control"] = "no-cache" if "etag" in headers else "no-store"
            await send(message)

        await app(scope, receive, add_headers)

    return guarded


def frame_document(html: str) -> str:
    """Other people's HTML, for the `srcdoc` of a sandboxed frame."""
    return _FRAME_HEAD + _LINK.sub(_DEAD_LINK, _CONNECTS.sub("<wbr ", html))


def is_from_another_site(request: Request) -> bool:
    """SameSite cookies are not enough: another port or a sibling subdomain counts as the same site."""
    if relation := request.headers.get("sec-fetch-site"):
        return relation not in ("same-origin", "none")
    origin = request.headers.get("origin")  # browsers send only this over plain HTTP
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


def is_own_path(path: str) -> bool:
    return _OWN_PATH.fullmatch(path) is not None


def client_address(request: Request) -> str:
    """Envoy adds the last address. The client may have made up those before it."""
    return request.headers.get("x-forwarded-for", "").rpartition(",")[2].strip()
