"""An account's templates and their versions."""

from starlette.responses import Response

from sendy.intake.v1 import templates_pb2 as pb
from sendy_common.errors import invalid
from sendy_common.fields import quoted
from sendy_console.pages import template_editor as editor
from sendy_console.web.context import Action, Context, Flash, Page

FIRST_SUBJECT = "Hello, {{ name }}"
FIRST_HTML = "<h1>Hello, {{ name }}</h1>\n<p>Write your email here.</p>\n"
# A template of 1 MB with its variables, and percent-encoding makes three bytes of one.
MAX_EDITOR_BYTES = 4 * 1024 * 1024


async def show_templates(ctx: Context) -> Response:
    return ctx.render("templates.html", templates=await ctx.call(ctx.api.templates.ListTemplates, ctx.paging))


async def show_versions(ctx: Context) -> Response:
    template = await _get(ctx)
    wanted = pb.ListTemplateVersionsRequest(id=ctx.id, cursor=ctx.query("cursor"), limit=20)
    versions = await ctx.call(ctx.api.templates.ListTemplateVersions, wanted)
    shown = await _get(ctx, ctx.query("version")) if ctx.query("version") else template
    return ctx.render("template_versions.html", template=template, versions=versions, shown=shown)


async def show_settings(ctx: Context) -> Response:
    return ctx.render("template_settings.html", template=await _get(ctx))


async def create(ctx: Context) -> Flash:
    name = ctx.required("name", "The name")
    request = pb.CreateTemplateRequest(name=name, subject=FIRST_SUBJECT, html=FIRST_HTML)
    template = await ctx.call(ctx.api.templates.CreateTemplate, request)
    return Flash("The template is made, with some text to start from.", ctx.url(f"/templates/{template.id}"))


async def restore(ctx: Context) -> Flash:
    newest, old = await _get(ctx), await _get(ctx, ctx.required("version", "The version"))
    request = pb.UpdateTemplateRequest(id=ctx.id, subject=old.subject, html=old.html, text=old.text, layout=old.layout)
    # An update keeps what it leaves out, so what came later is named, as empty.
    spellings = {tag.lower().replace("_", "-"): tag for tag in (*newest.locales, *old.locales)}
    for tag in spellings.values():
        parts = old.locales.get(tag, pb.Translation())
        request.locales[tag].CopyFrom(pb.Translation(subject=parts.subject, html=parts.html, text=parts.text))
    request.version = ctx.number("newest", "The version")
    template = await editor.update(ctx, request, "nothing is restored. Look at theirs first")
    message = f"Sends now use version {template.version}, which has the content of version {old.version}."
    return Flash(message, ctx.url(f"/templates/{template.id}"))


async def rename(ctx: Context) -> Flash:
    request, now = pb.UpdateTemplateRequest(id=ctx.id, name=ctx.required("name", "The name")), await _get(ctx)
    if now.name != request.name:
        ctx.require_seen(now.name, change=f"the template has been renamed to {now.name}")
    template = await ctx.call(ctx.api.templates.UpdateTemplate, request)
    return Flash("The template is renamed.", ctx.url(f"/templates/{template.id}/settings"))


async def delete(ctx: Context) -> Flash:
    if now := await ctx.find(ctx.api.templates.GetTemplate, pb.GetTemplateRequest(id=ctx.id)):
        ctx.require_seen(now.id, now.version, change=f"someone has saved version {now.version} since")
        await ctx.delete(ctx.api.templates.DeleteTemplate, pb.DeleteTemplateRequest(id=now.id))
    return Flash("The template is deleted.", ctx.url("/templates"))


async def _get(ctx: Context, version: str = "0") -> pb.Template:
    if not (version.isdecimal() and len(version) < 10):
        raise invalid(f"The version must be a number, not {quoted(version)}.")
    return await ctx.call(ctx.api.templates.GetTemplate, pb.GetTemplateRequest(id=ctx.id, version=int(version)))


EDITOR_ACTIONS: dict[str, Action] = {
    "preview": editor.preview,
    "save": editor.save,
    "send_test": editor.send_test,
    "remove_language": editor.remove_language,
}
PAGES = (
    Page("/templates", show_templates, {"create": create}, menu="Templates"),
    Page("/templates/{id}", editor.show, EDITOR_ACTIONS, max_form_bytes=MAX_EDITOR_BYTES),
    Page("/templates/{id}/versions", show_versions, {"restore": restore}),
    Page("/templates/{id}/settings", show_settings, {"rename": rename, "delete": delete}),
)
