"""Signing in, with a key or through the sign-in provider; switching accounts; and signing out.

Intake keeps every sign-in, so one that has ended is over for every copy of its cookie.
"""

import asyncio
from collections.abc import Awaitable, Callable

from starlette.responses import Response

from sendy.intake.v1.internal_people_pb2 import SignedIn, SignInRequest, SwitchAccountRequest
from sendy_common.errors import SendyError, is_outage, not_found
from sendy_common.fairness.failed_logins import FailedLogins
from sendy_common.rpc.auditing import Auditor
from sendy_common.rpc.auth import hash_key, unknown_key
from sendy_console.backend import call_as_console
from sendy_console.settings import Settings
from sendy_console.web import cookies
from sendy_console.web.context import Context, Site
from sendy_console.web.openid import OpenId
from sendy_console.web.protection import client_address, is_own_path
from sendy_console.web.sessions import Sessions, redirect

THROTTLE_SECONDS = 1
# How long a person may spend at the sign-in provider.
ATTEMPT_SECONDS = 900
MAX_NEXT_LENGTH = 1500


class Door:
    def __init__(self, site: Site, settings: Settings, sessions: Sessions, auditor: Auditor) -> None:
        self._site = site
        self._sessions = sessions
        self._auditor = auditor
        self._seconds = settings.console_session_seconds
        self._openid = OpenId(settings.oidc_issuer, settings) if settings.oidc_issuer else None
        self._attempt = cookies.SealedCookie(
            f"{site.cookie}_sso", f"{site.base}/sign-in", ATTEMPT_SECONDS, settings.secret_keys
        )
        self._failures = FailedLogins()

    @property
    def routes(self) -> dict[str, Callable[[Context], Awaitable[Response]]]:
        return {
            "/sign-in": self.sign_in,
            "/sign-in/sso": self.go_to_provider,
            "/sign-in/callback": self.return_from_provider,
            "/switch-account": self.switch_account,
            "/sign-out": self.sign_out,
        }

    async def sign_in(self, ctx: Context) -> Response:
        if ctx.request.method != "POST":
            return self._form(ctx)
        client = client_address(ctx.request)
        if throttled := self._failures.excess(client) > 0:
            await asyncio.sleep(THROTTLE_SECONDS)
        key = ctx.field("key")
        try:
            if not (key and key.isascii() and key.isprintable() and len(key) <= 1000):
                raise unknown_key()
            signed_in = await self._ask_intake(ctx, SignInRequest(key_sha256=hash_key(key)))
        except SendyError as error:
            if error.name != "unauthenticated":
                return self._refuse(ctx, error)
            self._failures.add(client)
            return self._refuse(ctx, self._wrong_key(throttled))
        return self._enter(ctx, signed_in, key, ctx.query("next"))

    async def go_to_provider(self, ctx: Context) -> Response:
        if not self._openid:
            raise not_found("page")
        scheme = "https" if cookies.came_by_https(ctx.request) else "http"
        try:
            url, attempt = await self._openid.start(
                f"{scheme}://{ctx.request.url.netloc}{ctx.url('/sign-in/callback')}"
            )
        except SendyError as error:
            return self._form(ctx, error)
        response, wanted = redirect(url), ctx.query("next")
        self._attempt.write(ctx.request, response, **attempt, next=wanted if len(wanted) < MAX_NEXT_LENGTH else "")
        return response

    async def return_from_provider(self, ctx: Context) -> Response:
        if not self._openid:
            raise not_found("page")
        attempt, email = self._attempt.read(ctx.request), ""
        try:
            email = await self._openid.verified_email(attempt, ctx.request.query_params)
            signed_in = await self._ask_intake(ctx, SignInRequest(email=email))
        except SendyError as error:
            return self._refuse(ctx, error, email if error.name == "permission_denied" else "")
        response = self._enter(ctx, signed_in, signed_in.secret, attempt["next"])
        self._attempt.clear(ctx.request, response)
        return response

    async def switch_account(self, ctx: Context) -> Response:
        if ctx.request.method != "POST" or not ctx.form.token:
            return redirect(self._site.home)
        request = SwitchAccountRequest(proof=ctx.proof, account_id=ctx.field("account_id"))
        try:
            signed_in = await call_as_console(ctx.api.sign_ins.SwitchAccount, request)
        except SendyError as error:
            if error.name != "unauthenticated":
                raise
            return redirect(self._site.home)
        return self._enter(ctx, signed_in, signed_in.secret, "")

    async def sign_out(self, ctx: Context) -> Response:
        if ctx.request.method != "POST":
            return redirect(self._site.home)
        # An older tab has an earlier sign-in's token, and must work too. The origin has been checked.
        if ctx.key and not ctx.form.token:
            raise SendyError("permission_denied", "That was not the Sign out button, so you are still signed in.")
        only_here = False
        try:
            if ctx.key:
                await call_as_console(ctx.api.sign_ins.SignOut, ctx.proof)
        except SendyError as error:
            only_here = is_outage(error)
        response = redirect(ctx.url("/sign-in", signed_out="here" if only_here else ""))
        self._sessions.forget(ctx, response)
        return response

    async def _ask_intake(self, ctx: Context, request: SignInRequest) -> SignedIn:
        request.for_operator, request.seconds = self._site.for_operator, self._seconds
        return await call_as_console(ctx.api.sign_ins.SignIn, request)

    def _enter(self, ctx: Context, signed_in: SignedIn, key: str, wanted: str) -> Response:
        response = redirect(wanted if is_own_path(wanted) else self._site.home)
        self._sessions.begin(ctx, response, key, signed_in)
        return response

    def _form(self, ctx: Context, error: SendyError | None = None) -> Response:
        ctx.error = error
        return ctx.render("sign_in.html")

    def _refuse(self, ctx: Context, error: SendyError, email: str = "") -> Response:
        if not is_outage(error):
            door = "operator-console" if self._site.for_operator else "console"
            self._auditor.refuse(door, ctx.request.headers, email)
        return self._form(ctx, error)

    def _wrong_key(self, throttled: bool) -> SendyError:
        if throttled:
            return SendyError("rate_limited", "That key is wrong too. After so many, each try takes a moment longer.")
        if self._site.for_operator:
            return SendyError("unauthenticated", "That is not the admin key. Use a named one, or SENDY_ADMIN_KEY.")
        return unknown_key()
