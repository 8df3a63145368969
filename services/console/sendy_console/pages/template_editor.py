"""Edits one language of a template. Its preview and its test email use what is typed, saved or not."""

from contextlib import suppress
from typing import Any

from google.protobuf.struct_pb2 import Struct
from starlette.responses import Response

from sendy.common.v1.types_pb2 import PageRequest
from sendy.intake.v1 import templates_pb2 as pb
from sendy_common.errors import SendyError, invalid
from sendy_console.parts import conflicts, trial, variables
from sendy_console.web.context import Context, Flash
from sendy_console.web.forms import fingerprint

PARTS = ("subject", "html", "text")


async def show(ctx: Context, test_job_id: str = "") -> Response:
    template = await _get(ctx)
    locale = _locale(ctx, template)
    saved = _saved(template, locale)
    source = {part: ctx.text(part) for part in saved} if _is_typed(ctx) else saved
    if not ctx.can_write:
        return ctx.render("template_source.html", template=template, locale=locale, source=source)
    based_on, differences = ctx.field("version") or str(template.version), None
    if ctx.field("action") == "save" and ctx.error is not None and ctx.error.name == "already_exists":
        # The editor now builds on their version, so that saving again undoes only what this page warns of.
        base = _saved(await _get(ctx, ctx.number("version", "The version")), locale)
        differences = conflicts.differences(base, saved, source)
        based_on, source = str(template.version), conflicts.merged(base, saved, source)
    if _is_typed(ctx):
        values = ctx.field("variables")
    else:
        values = variables.with_samples(template.preview_variables, await _samples(ctx))
    try:
        preview, problem = await _render(ctx, source, values), None
    except SendyError as error:
        preview, problem = None, error
    newest = await ctx.call(ctx.api.templates.ListTemplates, PageRequest())
    return ctx.render(
        "template.html",
        template=template,
        locale=locale,
        source=source,
        is_unsaved=source != saved,
        based_on=based_on,
        differences=differences,
        layouts=[each.name for each in newest.data if each.id != template.id],
        variables=values,
        preview=preview,
        problem=problem,
        sender=await trial.suggest_sender(ctx),
        test_job_id=test_job_id,
    )


async def preview(ctx: Context) -> Response:
    with suppress(SendyError):  # the page says what is wrong with them
        await _keep_variables(ctx)
    return await show(ctx)


async def save(ctx: Context) -> Flash:
    based_on = ctx.number("version", "The version")
    has_new_variables = await _keep_variables(ctx)
    request = pb.UpdateTemplateRequest(id=ctx.id, version=based_on, **_change(ctx, _typed(ctx)))
    template = await update(ctx, request, "yours is not saved. Their changes are below: check them, then save again")
    if template.version != based_on:
        return Flash(f"Saved as version {template.version}.")
    return Flash("The variables are saved. They make no version." if has_new_variables else "Nothing had changed.")


async def send_test(ctx: Context) -> Response:
    email = await _render(ctx, _typed(ctx), ctx.field("variables"))
    if not email.subject:
        raise invalid("Give the template a subject, so that the test email has one.")
    return await show(ctx, await trial.send(ctx, ctx.key, email.subject, email.text, email.html))


async def remove_language(ctx: Context) -> Flash:
    removal = {ctx.query("locale"): pb.Translation()}
    request = pb.UpdateTemplateRequest(id=ctx.id, version=ctx.number("newest", "The version"), locales=removal)
    await update(ctx, request, "the language is not removed. It is shown below as it is now")
    return Flash("The language is removed. Earlier versions still have it.", ctx.current_url(locale=""))


async def update(ctx: Context, request: pb.UpdateTemplateRequest, if_outdated: str) -> pb.Template:
    """For a request whose `version` is the newest that its page showed."""
    try:
        return await ctx.call(ctx.api.templates.UpdateTemplate, request)
    except SendyError as error:
        if error.name != "already_exists":
            raise
    raise SendyError("already_exists", f"Someone saved a newer version since you opened this page, so {if_outdated}.")


async def _get(ctx: Context, version: int = 0) -> pb.Template:
    return await ctx.call(ctx.api.templates.GetTemplate, pb.GetTemplateRequest(id=ctx.id, version=version))


def _is_typed(ctx: Context) -> bool:
    return "html" in ctx.form.fields


def _typed(ctx: Context) -> dict[str, str]:
    return {part: ctx.text(part) for part in (*PARTS, "layout")}


def _saved(template: pb.Template, locale: str) -> dict[str, str]:
    """As the editor's fields would post it."""
    parts = template.locales.get(locale, pb.Translation()) if locale else template
    saved = {part: getattr(parts, part).replace("\r\n", "\n") for part in PARTS}
    return saved if locale else saved | {"layout": template.layout}


def _locale(ctx: Context, template: pb.Template) -> str:
    """In the template's own spelling, if it has that language."""
    wanted = ctx.query("locale").replace("_", "-")
    return next((tag for tag in template.locales if tag.replace("_", "-").lower() == wanted.lower()), wanted)


def _change(ctx: Context, source: dict[str, str]) -> dict[str, Any]:
    if locale := ctx.query("locale"):
        return {"locales": {locale: pb.Translation(**{part: source[part] for part in PARTS})}}
    return source | {"layout": source["layout"].strip()}


async def _samples(ctx: Context) -> Struct:
    return (await ctx.call(ctx.api.templates.ListTemplateVariables, pb.GetTemplateRequest(id=ctx.id))).samples


async def _keep_variables(ctx: Context) -> bool:
    """Whether they were changed on this page. If not, those that someone else has saved since are left alone."""
    if ctx.field("variables_shown") == fingerprint(ctx.field("variables")):
        return False
    kept = variables.without_samples(variables.parse(ctx.field("variables")), await _samples(ctx))
    if kept == (await _get(ctx)).preview_variables:
        return False
    await ctx.call(ctx.api.templates.UpdateTemplate, pb.UpdateTemplateRequest(id=ctx.id, preview_variables=kept))
    return True


async def _render(ctx: Context, source: dict[str, str], values: str) -> pb.TemplatePreview:
    change = _change(ctx, source) if _is_typed(ctx) else {}
    request = pb.PreviewTemplateRequest(
        id=ctx.id,
        variables=variables.parse(values),
        variables_json=values.strip(),
        locale=ctx.query("locale"),
        **change,
    )
    return await ctx.call(ctx.api.templates.PreviewTemplate, request)
