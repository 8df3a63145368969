"""Serves a site, and takes every request through the same checks."""

from collections.abc import Awaitable, Callable
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from sendy_common.errors import SendyError, invalid, is_outage, not_found
from sendy_common.rpc.audit_entries import client_address
from sendy_common.rpc.auditing import Auditor
from sendy_common.rpc.serving import as_refusal
from sendy_console.backend import Backend, client
from sendy_console.settings import Settings
from sendy_console.web.context import MAX_FORM_BYTES, Context, Page, Site
from sendy_console.web.door import Door
from sendy_console.web.forms import Form
from sendy_console.web.protection import with_security_headers
from sendy_console.web.sessions import Sessions, redirect


def build_app(site: Site, backend: Backend, settings: Settings, auditor: Auditor) -> ASGIApp:
    sessions = Sessions(site, settings)
    router = Router(site, backend, sessions)
    routes: list[BaseRoute] = [
        Mount(f"{site.base}/static", StaticFiles(packages=[("sendy_console", "static")])),
        *(router.route(path, handle) for path, handle in Door(site, settings, sessions, auditor).routes.items()),
        *(router.route(page.path, partial(router.serve, page), page.max_form_bytes) for page in site.pages),
        router.route("/", router.go_home),
        router.route("/{rest:path}", router.refuse_unknown_path),
    ]
    if site.base:
        routes.append(router.route("", router.go_home))
    return with_security_headers(Starlette(routes=routes, max_body_size=MAX_FORM_BYTES))


class Router:
    def __init__(self, site: Site, backend: Backend, sessions: Sessions) -> None:
        self._site = site
        self._backend = backend
        self._sessions = sessions

    def route(
        self, path: str, handle: Callable[[Context], Awaitable[Response]], max_form_bytes: int = MAX_FORM_BYTES
    ) -> Route:
        async def endpoint(request: Request) -> Response:
            client.set(client_address(request.headers))
            ctx = Context(request, self._site, self._backend, self._sessions.cookie.read(request))
            try:
                if request.method == "POST":
                    ctx.form = await Form.read(request, max_form_bytes)
                return await handle(ctx)
            except (HTTPException, ClientDisconnect):
                raise
            except Exception as error:
                ctx.error = as_refusal(error)
            return ctx.render("error.html")

        return Route(self._site.base + path, endpoint, methods=["GET", "POST"], max_body_size=max_form_bytes)

    async def serve(self, page: Page, ctx: Context) -> Response:
        if not ctx.key:
            return self._ask_to_sign_in(ctx, page)
        try:
            ctx.page_path = page.path
            await ctx.identify()
            if ctx.request.method == "POST":
                return await self._act(page, ctx)
            return await self._sessions.show_with_flash(ctx, page)
        except SendyError as error:
            if error.name != "unauthenticated":
                raise
            return self._ask_to_sign_in(ctx, page)

    def _ask_to_sign_in(self, ctx: Context, page: Page) -> Response:
        if ctx.form.outlasts_sign_in:
            return self._sessions.ask_to_sign_in(ctx, page)
        ctx.error = SendyError("unauthenticated", "You had been signed out, so your change was not made.")
        return ctx.render("error.html")

    async def go_home(self, _: Context) -> Response:
        return redirect(self._site.home)

    async def refuse_unknown_path(self, _: Context) -> Response:
        raise not_found("page")

    async def _act(self, page: Page, ctx: Context) -> Response:
        action = (page.actions or {}).get(ctx.field("action"))
        if action is None:
            raise invalid("This page has no such action. Reload it and try again.")
        try:
            self._check_form(ctx)
            result = await action(ctx)
        except SendyError as error:
            if error.name == "unauthenticated":
                raise
            return await self._show_refusal(page, ctx, error)
        if isinstance(result, Response):
            return result
        flash = result._replace(redirect=result.redirect or ctx.current_url())
        response = redirect(flash.redirect)
        self._sessions.put_flash(ctx, response, flash)
        return response

    def _check_form(self, ctx: Context) -> None:
        if not ctx.form.belongs_to(ctx.session_secret):
            raise SendyError(
                "permission_denied",
                "That form was from an earlier sign-in, so nothing was changed. Check it, and send it again.",
            )
        if not ctx.may(ctx.field("action")):
            if ctx.user.email or ctx.user.scope == "support":
                raise SendyError("permission_denied", "Only an admin of this account can do that.")
            raise SendyError("permission_denied", "You signed in with a key that can only read.")
        if self._sessions.was_refused(ctx):
            raise invalid("That form was refused before, and has not been tried again. To try it, use its button.")

    async def _show_refusal(self, page: Page, ctx: Context, error: SendyError) -> Response:
        ctx.error = error
        if is_outage(error):
            # It may have worked, so the next try must count as a repeat.
            ctx.form_token = ctx.form.token
            return await page.show(ctx)
        try:
            response = await page.show(ctx)
        except SendyError:
            response = ctx.render("error.html")
        self._sessions.note_refusal(ctx, response)
        return response
