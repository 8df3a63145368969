"""The gRPC methods on templates."""

from dataclasses import dataclass

from sendy.common.v1.types_pb2 import Deleted, PageRequest
from sendy.intake.v1 import templates_pb2 as pb
from sendy_common.db.database import Database, Row
from sendy_common.errors import bad_field, invalid
from sendy_common.fields import Page, page_size, timestamp
from sendy_common.rpc.auth import Caller
from sendy_common.rpc.creations import creation
from sendy_intake.templates import editing, sources, store
from sendy_intake.templates.choice import MAX_VERSION, kept_variables, preview_choice
from sendy_intake.templates.editing import Editor
from sendy_intake.templates.rendering import Renderer
from sendy_intake.templates.sources import OWN

MAX_CHECKED = 10


@dataclass
class Templates:
    db: Database
    editor: Editor
    renderer: Renderer

    async def create_template(self, request: pb.CreateTemplateRequest, caller: Caller) -> pb.Template:
        name = sources.template_name(request.name)
        change, new = sources.read_change(request), creation(request, caller)
        return _view(await self.editor.create(caller.account_id, name, change, new.id))

    async def check_templates(self, request: pb.CheckTemplatesRequest, caller: Caller) -> pb.CheckedTemplates:
        if not 1 <= len(request.templates) <= MAX_CHECKED:
            raise bad_field("templates", f"must hold 1 to {MAX_CHECKED} templates.")
        given = [(sources.template_name(each.name), sources.read_change(each)) for each in request.templates]
        await self.editor.check(caller.account_id, given)
        return pb.CheckedTemplates(names=[name for name, _ in given])

    async def list_templates(self, request: PageRequest, caller: Caller) -> pb.TemplateList:
        page = Page.of(request)
        async with self.db.search(caller.account_id) as tx:
            rows, more = await store.list_newest(tx, caller.account_id, page)
        return pb.TemplateList(data=map(_view, rows), next_cursor=rows[-1]["id"] if more and rows else "")

    async def get_template(self, request: pb.GetTemplateRequest, caller: Caller) -> pb.Template:
        return await self._whole(await editing.get(self.db, caller.account_id, request.id, request.version))

    async def update_template(self, request: pb.UpdateTemplateRequest, caller: Caller) -> pb.Template:
        name = request.name and sources.template_name(request.name)
        change = sources.read_change(request)
        kept = kept_variables(request.preview_variables) if request.HasField("preview_variables") else None
        if not (name or change.sources) and change.layout is None and kept is None:
            raise invalid(
                "The update is empty. Give `name`, `subject`, `html`, `text`, `layout` or `locales`. "
                'To remove a part or the layout, give it as "". To remove a locale, give it as null.'
            )
        row = await self.editor.update(caller.account_id, request.id, change, name=name, based_on=request.version)
        if kept is not None:
            await store.set_preview_variables(self.db, row["id"], kept)
        return await self._whole(row)

    async def delete_template(self, request: pb.DeleteTemplateRequest, caller: Caller) -> Deleted:
        await self.editor.delete(caller.account_id, request.id)
        return Deleted(deleted=True)

    async def list_template_versions(self, request: pb.ListTemplateVersionsRequest, caller: Caller) -> pb.TemplateList:
        size, cursor = page_size(request.limit), request.cursor
        if cursor and not (cursor.isdecimal() and len(cursor) < 10):
            raise bad_field("cursor", "must be the `next_cursor` of an earlier page.")
        async with self.db.search(caller.account_id) as tx:
            template = await editing.get(tx, caller.account_id, request.id)
            rows, more = await store.list_versions(tx, template["id"], int(cursor or MAX_VERSION), size)
        return pb.TemplateList(data=map(_view, rows), next_cursor=str(rows[-1]["version"]) if more and rows else "")

    async def list_template_variables(self, request: pb.GetTemplateRequest, caller: Caller) -> pb.TemplateVariables:
        template = await editing.get(self.db, caller.account_id, request.id, request.version)
        names, samples = await self.renderer.variables(caller.account_id, template)
        variables = pb.TemplateVariables(data=names)
        variables.samples.update(samples)
        return variables

    async def preview_template(self, request: pb.PreviewTemplateRequest, caller: Caller) -> pb.TemplatePreview:
        template = await editing.get(self.db, caller.account_id, request.id, request.version)
        change = sources.read_change(request)
        template["sources"] = sources.changed(template["sources"], change.sources)
        if change.layout is not None:
            template["layout"] = change.layout.strip()
        email = await self.renderer.preview(caller.account_id, template, preview_choice(request))
        return pb.TemplatePreview(subject=email.subject, html=email.html.decode(), text=email.text.decode())

    async def _whole(self, row: Row) -> pb.Template:
        template = _view(row)
        if kept := await store.preview_variables(self.db, row["id"]):
            template.preview_variables.update(kept)
        return template


def _view(row: Row) -> pb.Template:
    return pb.Template(
        id=row["id"],
        name=row["name"],
        version=row["version"],
        layout=row["layout"],
        locales={tag: pb.Translation(**parts) for tag, parts in row["sources"].items() if tag != OWN},
        created_at=timestamp(row["created_at"]),
        updated_at=timestamp(row["updated_at"]),
        **row["sources"][OWN],
    )
