"""What a browser carries from one request to the next."""

import secrets
from collections.abc import Sequence

from starlette.datastructures import FormData
from starlette.responses import RedirectResponse, Response

from sendy.intake.v1.internal_people_pb2 import SignedIn
from sendy_console.settings import Settings
from sendy_console.web import cookies
from sendy_console.web.context import Context, Flash, Page, Site
from sendy_console.web.forms import Form

# Long enough to fetch a key and sign in again.
FLASH_SECONDS = 600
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

    def begin(self, ctx: Context, response: Response, key: str, signed_in: SignedIn) -> None:
        name, form_token = signed_in.owner.account_name or "Operator", secrets.token_urlsafe(24)
        self.cookie.write(ctx.request, response, key=key, sign_in=signed_in.secret, name=name, form_token=form_token)

    def forget(self, ctx: Context, response: Response) -> None:
        for cookie in (self.cookie, self._flash, self._refusals):
            cookie.clear(ctx.request, response)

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
            self._write_flash(ctx, response, flash, "", ctx.form.typed)
        else:
            self._flash.clear(ctx.request, response)  # it may hold a secret of the last sign-in's
        return response

    def put_flash(self, ctx: Context, response: Response, flash: Flash) -> None:
        """It may hold a secret, so only this sign-in is shown it."""
        self._write_flash(ctx, response, flash, ctx.session_secret, ())

    def _write_flash(
        self, ctx: Context, response: Response, flash: Flash, only_for: str, typed: Sequence[tuple[str, str]]
    ) -> None:
        short = flash._replace(message=flash.message[:600], redirect=flash.redirect.partition("?")[0])
        content = {"flash": short, "only_for": only_for}
        with_typed = {**content, "typed": typed}
        self._flash.write(ctx.request, response, **(with_typed if cookies.fits(with_typed) else content))

    async def show_with_flash(self, ctx: Context, page: Page) -> Response:
        """A flash waits for the page that it was meant for, since a dashboard may be refreshing in another window."""
        content = self._flash.read(ctx.request)
        is_ours = content.get("only_for") in ("", ctx.session_secret)
        if not is_ours or (flash := Flash(*content["flash"])).redirect != ctx.current_url().partition("?")[0]:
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
