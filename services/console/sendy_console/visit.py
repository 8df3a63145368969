"""What pages are made of: a site, its pages, and one visit to one of them."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import grpc
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from sendy.common.v1.types_pb2 import IdRequest, PageRequest
from sendy_common.errors import SendyError, invalid
from sendy_common.fields import quoted
from sendy_console.backend import Answer, Backend, Question, ask
from sendy_console.rendering import templates

_WHOLE_NUMBER = re.compile(r"[+-]?(\d{1,10}|\d{1,3}([,\s]\d{3}){1,3})")


class Done(NamedTuple):
    """What an action did, to be told on the next page."""

    notice: str
    go_to: str = ""  # the default is the page that the form was on
    secret: str = ""


@dataclass(frozen=True)
class Page:
    """A page's forms post back to it, and name one of its actions in the field `action`."""

    path: str
    show: Callable[["Visit"], Awaitable[Response]]
    actions: Mapping[str, Callable[["Visit"], Awaitable[Done]]] = field(default_factory=dict)
    menu: str = ""


@dataclass(frozen=True)
class Site:
    for_operator: bool
    base: str  # what every path starts with
    cookie: str  # cookies ignore ports, so the two sites need different names
    pages: Sequence[Page]
    identify: Callable[[str], Awaitable[str]]  # from a key to its holder's name, or a refusal

    @property
    def home(self) -> str:
        return self.base + self.pages[0].path


@dataclass
class Visit:
    request: Request
    site: Site
    api: Backend
    key: str = ""
    name: str = ""
    form_token: str = ""
    form: FormData = field(default_factory=FormData)
    done: Done | None = None
    problem: SendyError | None = None

    async def ask(self, method: "grpc.aio.UnaryUnaryMultiCallable[Question, Answer]", request: Question) -> Answer:
        return await ask(self.key, method, request)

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

    def entered(self, name: str) -> str:
        return str(self.form.get(name, "")).strip()

    def entered_number(self, name: str, label: str) -> int:
        """Takes `10,000` and `10 000` too."""
        text = self.entered(name)
        if not _WHOLE_NUMBER.fullmatch(text) or abs(number := int(re.sub(r"[,\s]", "", text))) >= 2**31:
            raise invalid(f"{label} must be a whole number of at most 2,147,483,647, not {quoted(text)}.")
        return number

    def link(self, path: str, **query: str) -> str:
        return _address(self.site.base + path, query)

    def here(self, **changes: str) -> str:
        """This page's address, with changes to its query."""
        return _address(self.request.scope["path"], {**self.request.query_params, **changes})

    def render(self, template: str, **values: Any) -> Response:
        status = self.problem.kind.http if self.problem else 200
        return HTMLResponse(templates.get_template(template).render(visit=self, **values), status)


def _address(path: str, query: Mapping[str, str]) -> str:
    given = {name: value for name, value in query.items() if value}
    return quote(path) + (f"?{urlencode(given)}" if given else "")
