"""Test emails. They take the same path as any other, and cost a credit."""

from sendy.intake.v1.emails_pb2 import SendEmailRequest
from sendy_common.errors import SendyError
from sendy_console.backend import call_with_key
from sendy_console.parts.lookups import usable_domains
from sendy_console.web.context import Context

SUBJECT = "A test from Sendy"
TEXT = "This email was sent from Sendy's console, to see that sending works.\n"
QUEUED = "The test email is queued. Reload this page to follow it."


async def suggest_sender(ctx: Context) -> str:
    """An address that the account may send from, or nothing if it has no such domain."""
    return next((f"test@{each.name}" for each in await usable_domains(ctx)), "")


async def send(ctx: Context, key: str, subject: str = SUBJECT, text: str = TEXT, html: str = "") -> str:
    """Sends between the form's `from` and `to`, and returns the job's id."""
    email = SendEmailRequest(to=[ctx.required("to", "The recipient")], subject=subject, text=text, html=html)
    setattr(email, "from", ctx.required("from", "The sender"))
    once = ("idempotency-key", f"console/{ctx.form.request_id}")
    try:
        return (await call_with_key(key, ctx.api.emails.SendEmail, email, once)).jobs[0].id
    except SendyError as error:
        if error.name != "idempotency_conflict":
            raise
    # A template that prints the time renders differently for the second of two clicks.
    raise SendyError("already_exists", "That test email has been queued already. You will find it under Jobs.")
