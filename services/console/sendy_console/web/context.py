"""What pages are made of: a site, its pages, and the context of one request."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import grpc
from google.protobuf.timestamp_pb2 import Timestamp
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from sendy.common.v1.types_pb2 import IdRequest, PageRequest
from sendy.intake.v1.internal_people_pb2 import Membership, SignInProof
from sendy_common.errors import SendyError, invalid
from sendy_common.fields import quoted
from sendy_common.rpc.auth import hash_key
from sendy_common.rpc.creations import REQUEST_ID_HEADER
from sendy_console.backend import Backend, call_as_console, call_with_key
from sendy_console.web import forms, protection
from sendy_console.web.rendering import templates

Sent = TypeVar("Sent")
Reply = TypeVar("Reply")

MAX_FORM_BYTES = 64 * 1024
# How many pages Newer can go back through before it goes to the first.
MAX_TRAIL = 20

_WHOLE_NUMBER = re.compile(r"[+-]?(\d{1,10}|\d{1,3}([,\s]\d{3}){1,3})")


class Flash(NamedTuple):
    """What an action did, to be told on the next page."""

    message: str
    redirect: str = ""  # the default is the page that the form was on
    secret: str = ""
    warning: bool = False  # it did less than was asked


Action = Callable[["Context"], Awaitable[Flash | Response]]


@dataclass(frozen=True)
class Page:
    """A page's forms post back to it, and name one of its actions in the field `action`.

    An action that changes nothing, such as a preview, may answer with a page of its own.
    """

    path: str
    show: Callable[["Context"], Awaitable[Response]]
    actions: Mapping[str, Action] | None = None
    menu: str = ""
    max_form_bytes: int = MAX_FORM_BYTES
    download_from: str = ""  # for a file, the path of the page that offers it


class Identity(NamedTuple):
    """Who is signed in. A person's `key_id` is their id as a member or an operator."""

    name: str = ""
    scope: str = "full"
    key_id: str = ""
    account_id: str = ""
    email: str = ""
    memberships: Sequence[Membership] = ()


@dataclass(frozen=True)
class Site:
    for_operator: bool
    base: str  # what every path starts with
    cookie: str  # cookies ignore ports, so the two sites need different names
    pages: Sequence[Page]
    has_sso: bool
    for_support: Mapping[str, Sequence[str]] = dataclass_field(default_factory=dict)  # actions, by page

    @property
    def home(self) -> str:
        return self.base + self.pages[0].path


class Context:
    def __init__(self, request: Request, site: Site, api: Backend, session: Mapping[str, str]) -> None:
        self.request = request
        self.site = site
        self.api = api
        self.key = session.get("key", "")
        self.user = Identity(session.get("name", ""))
        self.page_path = ""
        self._sign_in = session.get("sign_in", "")
        self.session_secret = session.get("form_token", "")
        self.form_token = forms.new_token(self.session_secret)
        self.form = forms.Form()
        self.flash: Flash | None = None
        self.error: SendyError | None = None
        self._has_frame = False

    @property
    def proof(self) -> SignInProof:
        hashes = {"secret_sha256": hash_key(self._sign_in), "key_sha256": hash_key(self.key)}
        return SignInProof(for_operator=self.site.for_operator, **hashes)

    async def identify(self) -> None:
        """Asks intake each time, so that a sign-in ends at once with its key, its person or Sign out."""
        signed_in = await call_as_console(self.api.sign_ins.GetSignIn, self.proof)
        owner = signed_in.owner
        name, scope = (
            (owner.key_name or "Operator", "full") if self.site.for_operator else (owner.account_name, owner.scope)
        )
        self.user = Identity(name, scope, owner.key_id, owner.account_id, owner.email, signed_in.memberships)

    async def call(
        self, method: "grpc.aio.UnaryUnaryMultiCallable[Sent, Reply]", request: Sent, *metadata: tuple[str, str]
    ) -> Reply:
        """Calls a method with the signed-in key. A refusal is raised as a `SendyError`."""
        once = [(REQUEST_ID_HEADER, self.form.request_id)] if self.form.shown_ms else []
        return await call_with_key(self.key, method, request, *metadata, *once)

    async def find(self, method: "grpc.aio.UnaryUnaryMultiCallable[Sent, Reply]", request: Sent) -> Reply | None:
        """Like `call`, but None if there is no such thing."""
        try:
            return await self.call(method, request)
        except SendyError as error:
            if error.name != "not_found":
                raise
            return None

    async def delete(self, method: "grpc.aio.UnaryUnaryMultiCallable[Sent, Reply]", request: Sent) -> None:
        """What is gone already counts as deleted, since the first of two clicks may have done it."""
        await self.find(method, request)

    def is_new(self, created_at: Timestamp) -> bool:
        """Whether a thing was made since the posted form was shown, as by an earlier click on it."""
        return created_at.ToMilliseconds() >= self.form.shown_ms

    def require_seen(self, *facts: object, change: str) -> None:
        """Refuses a form whose page showed other facts than these. `change` tells what is so now."""
        if self.field("seen") not in ("", forms.fingerprint(*facts)):
            raise SendyError("already_exists", f"Nothing was done, because the page was out of date: {change}.")

    @property
    def can_write(self) -> bool:
        return self.user.scope == "full"

    def may(self, action: str) -> bool:
        supports = self.user.scope == "support" and action in self.site.for_support.get(self.page_path, ())
        return self.can_write or supports

    @property
    def id(self) -> str:
        return str(self.request.path_params["id"])

    @property
    def by_id(self) -> IdRequest:
        return IdRequest(id=self.id)

    @property
    def paging(self) -> PageRequest:
        return PageRequest(cursor=self.query("cursor"))

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()

    def field(self, name: str) -> str:
        return self.text(name).strip()

    def fields(self, name: str) -> list[str]:
        return [str(value) for value in self.form.fields.getlist(name)]

    def text(self, name: str) -> str:
        """A field as it was typed. Browsers post line ends as CRLF."""
        return str(self.form.fields.get(name, "")).replace("\r\n", "\n")

    def required(self, name: str, label: str) -> str:
        if not self.field(name):
            raise invalid(f"{label} cannot be blank.")
        return self.field(name)

    def number(self, name: str, label: str) -> int:
        """Takes `10,000` and `10 000` too."""
        text = self.field(name)
        if not _WHOLE_NUMBER.fullmatch(text) or abs(number := int(re.sub(r"[,\s]", "", text))) >= 2**31:
            raise invalid(f"{label} must be a whole number of at most 2,147,483,647, not {quoted(text)}.")
        return number

    def url(self, path: str, **query: str) -> str:
        return _url(self.site.base + path, query)

    def current_url(self, **changes: str) -> str:
        """This page's address, with changes to its query."""
        query = {**self.request.query_params, **changes}
        return _url(self.request.scope["path"], query if query.get("cursor") else query | {"trail": ""})

    def older_url(self, cursor: str) -> str:
        """Cursors lead only to older rows, so the address keeps the trail of those that led here."""
        trail = [*self.query("trail").split(), *self.query("cursor").split()]
        return self.current_url(cursor=cursor, trail=" ".join(trail[-MAX_TRAIL:]))

    def newer_url(self) -> str:
        trail, _, cursor = self.query("trail").rpartition(" ")
        return self.current_url(cursor=cursor, trail=trail)

    def back_url(self, path: str) -> str:
        """A list's address, with the search that led from it to this page."""
        plain = self.url(path)
        for known in (self.field("back"), self.query("back"), self.request.headers.get("referer", "")):
            try:
                address = urlsplit(known)
            except ValueError:
                continue
            if address.path == plain and address.query:
                return f"{plain}?{address.query}"
        return plain

    def frame_document(self, html: str) -> str:
        self._has_frame = True
        return protection.frame_document(html)

    def render(self, template: str, /, **values: Any) -> Response:
        page = templates.get_template(template).render(ctx=self, **values)
        headers = protection.FRAME_HEADERS if self._has_frame else None
        return HTMLResponse(page, self.error.kind.http if self.error else 200, headers)


def _url(path: str, query: Mapping[str, str]) -> str:
    given = {name: value for name, value in query.items() if value}
    return quote(path) + (f"?{urlencode(given)}" if given else "")
