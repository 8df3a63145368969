"""`sendy templates`."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated

import typer

from sendy_cli import output
from sendy_cli.account import template_files
from sendy_cli.account.template_files import OWN_FILES, PARTS
from sendy_cli.account.variables import Locale, Variables, VariablesFile, read_variables
from sendy_cli.api import RETRIES, Api, as_account, segment
from sendy_cli.exits import Exit, fail
from sendy_cli.options import DEFAULT_LIMIT, AsJson, Limit, Yes, confirm, group
from sendy_cli.output import Item

app = group("Keep templates, in Sendy or in a folder.")
Template = Annotated[str, typer.Argument(help="A name or an id.")]
Version = Annotated[int | None, typer.Option(min=1, help="The default is the newest.")]


class Part(StrEnum):
    SUBJECT = "subject"
    HTML = "html"
    TEXT = "text"


OnePart = Annotated[Part | None, typer.Option(help="Print only this, exactly as it is.")]


@app.command("list")
def list_templates(limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False) -> None:
    """List templates."""
    with as_account() as api:
        _show_list(api.newest("/templates", limit), as_json)


@app.command()
def show(template: Template, version: Version = None, part: OnePart = None, as_json: AsJson = False) -> None:
    """Show a template."""
    with as_account() as api:
        _show(api.get(_path(template), version=version), part, as_json)


@app.command()
def versions(template: Template, limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False) -> None:
    """List a template's versions, newest first."""
    with as_account() as api:
        _show_list(api.newest(f"{_path(template)}/versions", limit), as_json)


@app.command()
def preview(
    template: Template,
    var: Variables = None,
    vars_file: VariablesFile = None,
    locale: Locale = None,
    version: Version = None,
    part: OnePart = None,
    as_json: AsJson = False,
) -> None:
    """Render a template, and send nothing."""
    variables = read_variables(var, vars_file)
    with as_account() as api:
        _show(
            api.post(f"{_path(template)}/preview", variables=variables, locale=locale, version=version), part, as_json
        )


@app.command()
def delete(template: Template, yes: Yes = False, as_json: AsJson = False) -> None:
    """Delete a template with all its versions."""
    confirm(f"Delete {template!r} and all its versions?", yes)
    with as_account() as api:
        output.report(api.call("DELETE", _path(template)), as_json, f"Deleted {template}.")


@app.command()
def push(
    folder: Annotated[Path, typer.Argument(metavar="DIR", exists=True, file_okay=False)],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what differs, or would be refused.")] = False,
    as_json: AsJson = False,
) -> None:
    """Create or update a template from each folder in DIR. What has not changed makes no version."""
    with _files():
        local = template_files.read_all(folder)
    if not local:
        fail(Exit.BAD_INPUT, f"{folder} has no templates. Each is a folder with {PARTS['html']} or {PARTS['text']}.")
    results: list[Item] = []
    unsaved: dict[str, Item] = {}
    with as_account() as api:
        remote = {each["name"].lower(): each for each in api.every("/templates", retries=RETRIES)}
        for name in _layouts_first(local):
            try:
                result = _push(api, name, local[name], remote.get(name.lower()), dry_run)
                if dry_run and result["result"] != "unchanged":
                    unsaved[name.lower()] = {"name": name, **local[name]}
                    api.post("/templates/check", templates=_after_its_layouts(name, unsaved))
                results.append(result)
            except Exception:
                output.note(f"Stopped at {folder / name}, after {len(results)} of {len(local)} templates.")
                raise
    output.show_list(results, as_json, ["name", "result", "version"])


@app.command()
def pull(folder: Annotated[Path, typer.Argument(metavar="DIR", file_okay=False)], as_json: AsJson = False) -> None:
    """Write each template to a folder in DIR, over what is there."""
    pulled = []
    with as_account() as api, _files():
        for template in api.every("/templates", retries=RETRIES):
            template_files.write(folder, template)
            pulled.append({"name": template["name"], "version": template["version"]})
    output.show_list(pulled, as_json, ["name", "version"])


def _path(template: str) -> str:
    if not template.strip():
        fail(Exit.BAD_INPUT, "The template's name is empty.")
    return f"/templates/{segment(template.strip())}"


@contextmanager
def _files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        fail(Exit.BAD_INPUT, f"{error.filename}: {error.strerror}.")


def _layouts_first(local: dict[str, Item]) -> list[str]:
    names = {name.lower(): name for name in local}
    needs = {name: [names[layout]] if (layout := local[name]["layout"].lower()) in names else [] for name in local}
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        fail(Exit.BAD_INPUT, f"These layouts make a cycle: {' around '.join(error.args[1])}.")


def _after_its_layouts(name: str, unsaved: dict[str, Item]) -> list[Item]:
    """With those of its layouts that a push would have saved by now."""
    template = unsaved.get(name.lower())
    return [*_after_its_layouts(template["layout"], unsaved), template] if template else []


def _push(api: Api, name: str, wanted: Item, current: Item | None, dry_run: bool) -> Item:
    if current and _content(current) == _content(wanted):
        return {"name": name, "result": "unchanged", "version": current["version"]}
    if dry_run:
        return {"name": name, "result": "differs" if current else "new"}
    if not current:
        return {"name": name, "result": "created", "version": api.post("/templates", name=name, **wanted)["version"]}
    gone = {tag: None for tag in current["locales"] if _locale(tag) not in map(_locale, wanted["locales"])}
    change = wanted | {"locales": wanted["locales"] | gone, "version": current["version"]}
    version = api.call("PATCH", _path(current["id"]), json=change, retries=RETRIES)["version"]
    return {"name": name, "result": "unchanged" if version == current["version"] else "updated", "version": version}


def _locale(tag: str) -> str:
    return tag.lower().replace("_", "-")


def _content(template: Item) -> Item:
    locales = {_locale(tag): [parts.get(part, "") for part in PARTS] for tag, parts in template["locales"].items()}
    return {member: template[member] for member in OWN_FILES} | {
        "layout": template["layout"].lower(),
        "locales": locales,
    }


def _readable(template: Item) -> Item:
    return template | {"locales": sorted(template.get("locales", {}))}


def _show_list(templates: list[Item], as_json: bool) -> None:
    columns = ["name", "version", "updated_at", "layout", "locales", "subject"]
    output.show_list(templates if as_json else [*map(_readable, templates)], as_json, columns)


def _show(template: Item, part: Part | None, as_json: bool) -> None:
    if as_json:
        output.print_json(template)
    elif part:
        print(template[part], end="")
    else:
        output.show(_readable(template), False, without=["html", "text"])
        for body in filter(template.get, ("text", "html")):
            print(f"\n[{body}]", *map(output.harmless, template[body].expandtabs().splitlines()), sep="\n")
