"""Edits one language of a template. Its preview and its test email use what is typed, saved or not."""

from typing import Any

from starlette.responses import Response

from sendy.common.v1.types_pb2 import PageRequest
from sendy.intake.v1 import templates_pb2 as pb
from sendy_common.errors import SendyError, invalid
from sendy_console.parts import trial, variables
from sendy_console.web.context import Context, Flash

PARTS = ("subject", "html", "text")
# Longer ones do not fit in an address, so a save replaces them with samples.
MAX_VARIABLES_KEPT = 600


async def show(ctx: Context, test_job_id: str = "") -> Response:
    template = await ctx.call(ctx.api.templates.GetTemplate, pb.GetTemplateRequest(id=ctx.id))
    locale = _locale(ctx, template)
    saved = template.locales.get(locale, pb.Translation()) if locale else template
    source = {part: ctx.text(part) if _is_typed(ctx) else getattr(saved, part) for part in PARTS}
    if not ctx.can_write:
        return ctx.render("template_source.html", template=template, locale=locale, source=source)
    values = await _variables(ctx)
    try:
        preview, problem = await _render(ctx, values), None
    except SendyError as error:
        preview, problem = None, error
    newest = await ctx.call(ctx.api.templates.ListTemplates, PageRequest())
    # After a conflict has been told, saving again is a choice to replace the other's change.
    is_told = ctx.field("action") == "save" and ctx.error is not None and ctx.error.name == "already_exists"
    return ctx.render(
        "template.html",
        template=template,
        locale=locale,
        source=source,
        is_unsaved=any(source[part] != getattr(saved, part) for part in PARTS),
        based_on=template.version if is_told else ctx.field("version") or template.version,
        layouts=[each.name for each in newest.data if each.id != template.id],
        variables=values,
        preview=preview,
        problem=problem,
        sender=await trial.suggest_sender(ctx),
        test_job_id=test_job_id,
    )


async def save(ctx: Context) -> Flash:
    based_on = ctx.number("version", "The version")
    request = pb.UpdateTemplateRequest(id=ctx.id, version=based_on, **_change(ctx))
    try:
        template = await ctx.call(ctx.api.templates.UpdateTemplate, request)
    except SendyError as error:
        if error.name != "already_exists":
            raise
        raise SendyError(
            error.name,
            "Someone saved a newer version while you were editing, so yours is not saved. "
            "See theirs under Versions, or save again to replace it.",
        ) from None
    kept = ctx.field("variables") if len(ctx.field("variables").encode()) <= MAX_VARIABLES_KEPT else ""
    message = f"Saved as version {template.version}." if template.version != based_on else "Nothing had changed."
    return Flash(message, ctx.current_url(variables=kept))


async def send_test(ctx: Context) -> Response:
    email = await _render(ctx, ctx.field("variables"))
    if not email.subject:
        raise invalid("Give the template a subject, so that the test email has one.")
    return await show(ctx, await trial.send(ctx, ctx.key, email.subject, email.text, email.html))


async def remove_language(ctx: Context) -> Flash:
    request = pb.UpdateTemplateRequest(id=ctx.id, locales={ctx.query("locale"): pb.Translation()})
    await ctx.call(ctx.api.templates.UpdateTemplate, request)
    return Flash("The language is removed. Earlier versions still have it.", ctx.current_url(locale=""))


def _is_typed(ctx: Context) -> bool:
    return "html" in ctx.form.fields


def _locale(ctx: Context, template: pb.Template) -> str:
    """In the template's own spelling, if it has that language."""
    wanted = ctx.query("locale").replace("_", "-")
    return next((tag for tag in template.locales if tag.replace("_", "-").lower() == wanted.lower()), wanted)


def _change(ctx: Context) -> dict[str, Any]:
    if not _is_typed(ctx):
        return {}
    parts = {part: ctx.text(part) for part in PARTS}
    if locale := ctx.query("locale"):
        return {"locales": {locale: pb.Translation(**parts)}}
    return parts | {"layout": ctx.field("layout")}


async def _variables(ctx: Context) -> str:
    """With a sample for each that the saved template uses and that has no value yet."""
    if _is_typed(ctx):
        return ctx.field("variables")
    used = await ctx.call(ctx.api.templates.ListTemplateVariables, pb.GetTemplateRequest(id=ctx.id))
    return variables.with_samples(ctx.query("variables"), used.data)


async def _render(ctx: Context, values: str) -> pb.TemplatePreview:
    request = pb.PreviewTemplateRequest(
        id=ctx.id, variables=variables.parse(values), locale=ctx.query("locale"), **_change(ctx)
    )
    return await ctx.call(ctx.api.templates.PreviewTemplate, request)
