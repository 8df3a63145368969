"""Signing in and out, and what a browser carries from one request to the next."""

import asyncio
import secrets
from collections.abc import Sequence

from starlette.datastructures import FormData
from starlette.responses import RedirectResponse, Response

from sendy_common.errors import SendyError
from sendy_common.fairness.failed_logins import FailedLogins
from sendy_common.rpc.auth import unknown_key
from sendy_console.settings import Settings
from sendy_console.web import cookies
from sendy_console.web.context import Context, Flash, Page, Site
from sendy_console.web.forms import Form
from sendy_console.web.protection import client_address, is_own_path

# Long enough to fetch a key and sign in again.
FLASH_SECONDS = 600
THROTTLE_SECONDS = 1
REFUSALS_KEPT = 20


def redirect(address: str) -> Response:
    return RedirectResponse(address, 303)


class Sessions:
    def __init__(self, site: Site, settings: Settings) -> None:
        self._site = site
        path, seconds, keys = site.base or "/", settings.console_session_seconds, settings.secret_keys
        self.cookie = cookies.SealedCookie(site.cookie, path, seconds, keys)
        self._flash = cookies.SealedCookie(f"{site.cookie}_flash", path, FLASH_SECONDS, keys)
        self._refusals = cookies.SealedCookie(f"{site.cookie}_refusals", path, seconds, keys)
        self._failures = FailedLogins()

    async def sign_in(self, ctx: Context) -> Response:
        if ctx.request.method != "POST":
            return ctx.render("sign_in.html")
        client = client_address(ctx.request)
        if throttled := self._failures.excess(client) > 0:
            await asyncio.sleep(THROTTLE_SECONDS)
        key = ctx.field("key")
        try:
            if not (key and key.isascii() and key.isprintable() and len(key) <= 1000):
                raise unknown_key()
            user = await self._site.identify(key)
        except SendyError as error:
            ctx.error = error
            if error.name == "unauthenticated":
                self._failures.add(client)
                ctx.error = self._wrong_key(throttled)
            return ctx.render("sign_in.html")
        wanted = ctx.query("next")
        response = redirect(wanted if is_own_path(wanted) else self._site.home)
        self.cookie.write(ctx.request, response, key=key, name=user.name, form_token=secrets.token_urlsafe(24))
        return response

    async def sign_out(self, ctx: Context) -> Response:
        if ctx.request.method != "POST":
            return redirect(self._site.home)
        # An older tab has an earlier sign-in's token, and must work too. The origin has been checked.
        if ctx.key and not ctx.form.token:
            raise SendyError("permission_denied", "That was not the Sign out button, so you are still signed in.")
        response = redirect(ctx.url("/sign-in"))
        for cookie in (self.cookie, self._flash, self._refusals):
            cookie.clear(ctx.request, response)
        return response

    def ask_to_sign_in(self, ctx: Context, page: Page) -> Response:
        """Says what was not done, both on the sign-in form and on the page that follows it."""
        then, undone, advice = ctx.current_url(), "", ""
        if ctx.request.method == "POST":
            undone, advice = "form", "so your change was not made. Check the form, and send it again."
        elif page.download_from:
            then = ctx.url(page.download_from) + "".join(then.partition("?")[1:])
            undone, advice = "download", "so the download did not start. Ask for it again."
        response = redirect(ctx.url("/sign-in", next="" if then == self._site.home else then, undone=undone))
        self.cookie.clear(ctx.request, response)
        if undone:
            flash = Flash(f"You had been signed out, {advice}", then, warning=True)
            self.put_flash(ctx, response, flash, ctx.form.typed)
        else:
            self._flash.clear(ctx.request, response)  # it may hold a secret of the last sign-in's
        return response

    def put_flash(self, ctx: Context, response: Response, flash: Flash, typed: Sequence[tuple[str, str]] = ()) -> None:
        content = {"flash": flash._replace(message=flash.message[:600], redirect=flash.redirect.partition("?")[0])}
        with_typed = {**content, "typed": typed}
        self._flash.write(ctx.request, response, **(with_typed if cookies.fits(with_typed) else content))

    async def show_with_flash(self, ctx: Context, page: Page) -> Response:
        """A flash waits for the page that it was meant for, since a dashboard may be refreshing in another window."""
        content = self._flash.read(ctx.request)
        if not content or (flash := Flash(*content["flash"])).redirect != ctx.current_url().partition("?")[0]:
            return await page.show(ctx)
        ctx.flash, ctx.form = flash, Form(FormData([tuple(each) for each in content.get("typed", ())]))
        response = await page.show(ctx)
        self._flash.clear(ctx.request, response)
        return response

    def was_refused(self, ctx: Context) -> bool:
        return ctx.form.request_id in self._refusals.read(ctx.request).get("ids", ())

    def note_refusal(self, ctx: Context, response: Response) -> None:
        """A refused form stays on screen with all that was typed, so a reload posts it again."""
        ids = [*self._refusals.read(ctx.request).get("ids", ()), ctx.form.request_id]
        self._refusals.write(ctx.request, response, ids=list(dict.fromkeys(ids))[-REFUSALS_KEPT:])

    def _wrong_key(self, throttled: bool) -> SendyError:
        if throttled:
            return SendyError("rate_limited", "That key is wrong too. After so many, each try takes a moment longer.")
        if self._site.for_operator:
            return SendyError("unauthenticated", "That is not the admin key. Use the value of SENDY_ADMIN_KEY.")
        return unknown_key()
