"""Serves a site: signs people in and out, and takes every request through the same checks."""

import asyncio
import hmac
import secrets
from collections.abc import Awaitable, Callable
from functools import partial

from starlette.applications import Starlette
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from sendy_common.auth import unknown_key
from sendy_common.errors import SendyError, invalid, not_found
from sendy_common.serving import as_refusal
from sendy_console.backend import Backend
from sendy_console.cookies import SealedCookie
from sendy_console.protection import FailedSignIns, is_from_another_site, is_own_path, with_security_headers
from sendy_console.settings import Settings
from sendy_console.visit import Done, Page, Site, Visit

MAX_FORM_BYTES = 64 * 1024
NOTICE_SECONDS = 60
THROTTLE_SECONDS = 1


def build_app(site: Site, backend: Backend, settings: Settings) -> ASGIApp:
    door = Door(site, backend, settings)
    routes: list[BaseRoute] = [
        Mount(f"{site.base}/static", StaticFiles(packages=[("sendy_console", "static")])),
        door.route("/sign-in", door.sign_in),
        door.route("/sign-out", door.sign_out),
        *(door.route(page.path, partial(door.serve, page)) for page in site.pages),
        door.route("/", door.go_home),
        door.route("/{rest:path}", door.refuse_unknown_path),
    ]
    if site.base:
        routes.append(door.route("", door.go_home))
    return with_security_headers(Starlette(routes=routes, max_body_size=MAX_FORM_BYTES))


class Door:
    def __init__(self, site: Site, backend: Backend, settings: Settings) -> None:
        self._site = site
        self._backend = backend
        path = site.base or "/"
        self._session = SealedCookie(site.cookie, path, settings.console_session_seconds, settings.secret_key)
        self._notice = SealedCookie(f"{site.cookie}_notice", path, NOTICE_SECONDS, settings.secret_key)
        self._failures = FailedSignIns()

    def route(self, path: str, handle: Callable[[Visit], Awaitable[Response]]) -> Route:
        async def endpoint(request: Request) -> Response:
            visit = Visit(request, self._site, self._backend, **self._session.read(request))
            try:
                if request.method == "POST":
                    visit.form = await _read_form(request)
                return await handle(visit)
            except (HTTPException, ClientDisconnect):
                raise
            except Exception as error:
                visit.problem = as_refusal(error)
            if visit.problem.name == "unauthenticated":
                return self._end_session(visit, then=visit.here())
            return visit.render("problem.html")

        return Route(self._site.base + path, endpoint, methods=["GET", "POST"])

    async def serve(self, page: Page, visit: Visit) -> Response:
        if not visit.key:
            raise unknown_key()
        # On every request, so that a revoked key ends its sign-in.
        visit.name = await self._site.identify(visit.key)
        if visit.request.method == "POST":
            return await self._act(page, visit)
        # A notice waits for the page that it was meant for, since a dashboard may be refreshing in another window.
        done = self._notice.read(visit.request)
        if done.get("go_to") != visit.request.scope["path"]:
            return await page.show(visit)
        visit.done = Done(**done)
        response = await page.show(visit)
        self._notice.clear(visit.request, response)
        return response

    async def go_home(self, _: Visit) -> Response:
        return _redirect(self._site.home)

    async def refuse_unknown_path(self, _: Visit) -> Response:
        raise not_found("page")

    async def sign_in(self, visit: Visit) -> Response:
        if visit.request.method != "POST":
            return visit.render("sign_in.html")
        # A throttled client is slowed and never shut out, since a whole office may share its address.
        if throttled := self._failures.too_many(visit.request):
            await asyncio.sleep(THROTTLE_SECONDS)
        key = visit.entered("key")
        try:
            if not (key and key.isascii() and key.isprintable() and len(key) <= 1000):
                raise unknown_key()
            name = await self._site.identify(key)
        except SendyError as error:
            visit.problem = error
            if error.name == "unauthenticated":
                self._failures.add(visit.request)
                visit.problem = self._wrong_key(throttled)
            return visit.render("sign_in.html")
        wanted = visit.query("next")
        response = _redirect(wanted if is_own_path(wanted) else self._site.home)
        self._session.write(visit.request, response, key=key, name=name, form_token=secrets.token_urlsafe(24))
        return response

    async def sign_out(self, visit: Visit) -> Response:
        if visit.request.method != "POST":
            return _redirect(self._site.home)
        if visit.key:
            _check_form_token(visit)
        return self._end_session(visit, then="")

    async def _act(self, page: Page, visit: Visit) -> Response:
        _check_form_token(visit)
        action = page.actions.get(visit.entered("action"))
        if action is None:
            raise invalid("This page has no such action. Reload it and try again.")
        try:
            done = await action(visit)
        except SendyError as error:
            visit.problem = error
            return await page.show(visit)
        go_to = done.go_to or visit.here()
        response = _redirect(go_to)
        self._notice.write(visit.request, response, **done._replace(go_to=go_to.partition("?")[0])._asdict())
        return response

    def _end_session(self, visit: Visit, then: str) -> Response:
        response = _redirect(visit.link("/sign-in", next="" if then == self._site.home else then))
        self._session.clear(visit.request, response)
        self._notice.clear(visit.request, response)
        return response

    def _wrong_key(self, throttled: bool) -> SendyError:
        if throttled:
            return SendyError("rate_limited", "That key is wrong too. After so many, each try takes a moment longer.")
        if self._site.for_operator:
            return SendyError("unauthenticated", "That is not the admin key. Use the value of SENDY_ADMIN_KEY.")
        return unknown_key()


async def _read_form(request: Request) -> FormData:
    if is_from_another_site(request):
        raise SendyError("permission_denied", "This form came from another site, so nothing was changed.")
    return await request.form(max_files=0)


def _check_form_token(visit: Visit) -> None:
    if not hmac.compare_digest(visit.entered("form_token").encode(), visit.form_token.encode()):
        raise SendyError("permission_denied", "This form is out of date, so nothing was changed. Reload its page.")


def _redirect(address: str) -> Response:
    return RedirectResponse(address, 303)
