"""Makes, changes and deletes templates, within an account's limits and without breaking a layout."""

from dataclasses import dataclass

from sendy_common.db.database import Database, Queries, Row
from sendy_common.errors import SendyError, bad_field, invalid, not_found
from sendy_common.fields import quoted
from sendy_intake.templates import sources, store
from sendy_intake.templates.sandbox import Sandbox
from sendy_intake.templates.sources import Change, Sources
from sendy_intake.templates.tasks import Check

MAX_TEMPLATES = 1000
MAX_ACCOUNT_BYTES = 256 * 1024 * 1024
_TOO_MANY = f"An account may have {MAX_TEMPLATES} templates. Delete one first."


async def get(db: Queries, account_id: str, id_or_name: str, version: int = 0) -> Row:
    if row := await store.find(db, account_id, id_or_name, version):
        return row
    raise not_found("version of a template" if version else "template")


@dataclass
class Editor:
    db: Database
    sandbox: Sandbox

    async def create(self, account_id: str, name: str, change: Change, new_id: str) -> Row:
        """Safe to repeat under one id."""
        content = sources.changed({}, change.sources)
        await self.sandbox.run(account_id, Check(sources.by_field(content)))
        async with self.db.search(account_id) as tx:
            await store.begin_change(tx, account_id)
            if made_before := await store.find(tx, account_id, new_id):
                return made_before
            await _check_free(tx, account_id, name)
            if len(await store.layouts(tx, account_id)) >= MAX_TEMPLATES:
                raise invalid(_TOO_MANY)
            layout = await _layout(tx, account_id, change.layout or "", name)
            return await _save(tx, account_id, await store.add(tx, account_id, name, new_id), name, layout, content)

    async def update(self, account_id: str, id_or_name: str, change: Change, *, name: str, based_on: int) -> Row:
        """An empty name stays as it is. `based_on` is the version that must be the newest, or 0 for any."""
        await self.sandbox.run(account_id, Check(sources.by_field(change.sources)))
        async with self.db.search(account_id) as tx:
            await store.begin_change(tx, account_id)
            before = await get(tx, account_id, id_or_name)
            name = name or before["name"]
            if name != before["name"]:
                if name.lower() != before["name"].lower():
                    await _check_free(tx, account_id, name)
                await store.rename(tx, account_id, before["name"], name)
            layout = before["layout"] if change.layout is None else await _layout(tx, account_id, change.layout, name)
            content = sources.changed(before["sources"], change.sources)
            if (name, layout, content) == (before["name"], before["layout"], before["sources"]):
                return before
            if based_on not in (0, before["version"]):
                message = f"The template is at `version` {before['version']}, not {based_on}. Read it and change that."
                raise SendyError("already_exists", message)
            return await _save(tx, account_id, before["id"], name, layout, content)

    async def check(self, account_id: str, templates: list[tuple[str, Change]]) -> None:
        """Raises as saving each in turn would."""
        layout_of = await store.layouts(self.db, account_id)
        unsaved: dict[str, Sources] = {}
        for given_name, change in templates:
            content = sources.changed({}, change.sources)
            await self.sandbox.run(account_id, Check(sources.by_field(content)))
            names = {each.lower(): each for each in (given_name, *layout_of)}
            name, wanted = names[given_name.lower()], (change.layout or "").strip()
            if name not in layout_of and len(layout_of) >= MAX_TEMPLATES:
                raise invalid(_TOO_MANY)
            layout_of[name] = names.get(wanted.lower()) or await _layout(self.db, account_id, wanted, name)
            unsaved[name] = content
            await _check_fit(self.db, account_id, name, layout_of, unsaved)

    async def delete(self, account_id: str, id_or_name: str) -> None:
        async with self.db.search(account_id) as tx:
            await store.begin_change(tx, account_id)
            row = await get(tx, account_id, id_or_name)
            layout_of = await store.layouts(tx, account_id)
            if users := sorted(name for name, layout in layout_of.items() if layout == row["name"]):
                listed = ", ".join(f"`{name}`" for name in users[:5]) + (" and more" if len(users) > 5 else "")
                raise invalid(f"`{row['name']}` is in use as the layout of {listed}. Change that, then delete it.")
            await store.remove(tx, row["id"])


async def _check_free(tx: Queries, account_id: str, name: str) -> None:
    if await store.find(tx, account_id, name):
        raise SendyError("already_exists", f"The account already has a template named `{name}`.")


async def _layout(tx: Queries, account_id: str, given: str, user: str) -> str:
    """The name to store."""
    if not (given := given.strip()):
        return ""
    if given.lower() == user.lower():
        return user  # a cycle, which is refused with the others
    if not (row := await store.find(tx, account_id, given)):
        raise bad_field("layout", f"is {quoted(given)}, but the account has no such template. Create it first.")
    return str(row["name"])


async def _check_fit(
    db: Queries, account_id: str, name: str, layout_of: dict[str, str], unsaved: dict[str, Sources]
) -> None:
    """That the template fits in its layout, and can wrap those whose layout it is."""
    sources.check_layouts(layout_of, name)
    if layout := layout_of[name]:
        sources.check_wraps(layout, unsaved.get(layout) or (await get(db, account_id, layout))["sources"])
    if name in layout_of.values():
        sources.check_wraps(name, unsaved[name])


async def _save(tx: Queries, account_id: str, template_id: str, name: str, layout: str, content: Sources) -> Row:
    await _check_fit(tx, account_id, name, await store.layouts(tx, account_id) | {name: layout}, {name: content})
    await store.add_version(tx, template_id, layout, content, sources.size_of(content))
    if await store.stored_bytes(tx, account_id) > MAX_ACCOUNT_BYTES:
        raise invalid(f"Templates may come to {MAX_ACCOUNT_BYTES // 2**20} MB with their versions. Delete one.")
    return await get(tx, account_id, template_id)
