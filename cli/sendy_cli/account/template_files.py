"""Templates as files: a folder for each, and in it a folder for each locale."""

from collections.abc import Iterator
from pathlib import Path

from sendy_cli.exits import Exit, fail
from sendy_cli.output import Item

PARTS = {"subject": "subject.txt", "html": "body.html", "text": "body.txt"}
OWN_FILES = PARTS | {"layout": "layout.txt"}
_ONE_LINE = ("subject", "layout")


def read_all(root: Path) -> dict[str, Item]:
    """By name. A missing file is an empty member. Loose files beside the folders, such as a README, are skipped."""
    found: dict[str, Item] = {}
    for folder in _folders(root):
        if folder.name.lower() in map(str.lower, found):
            fail(Exit.BAD_INPUT, f"{folder} differs from another folder only in letter case. Keep one.")
        locales = {each.name: _read(each, PARTS) for each in _folders(folder)}
        template = _read(folder, OWN_FILES) | {
            "locales": {tag: parts for tag, parts in locales.items() if any(parts.values())}
        }
        if not (template["html"] or template["text"]):
            fail(Exit.BAD_INPUT, f"{folder} needs {PARTS['html']} or {PARTS['text']}.")
        found[folder.name] = template
    return found


def write(root: Path, template: Item) -> None:
    """Also removes the files of parts and locales that the template no longer has."""
    folder = _named(root, template["name"])
    _write(folder, OWN_FILES, template)
    kept = {_named(folder, tag): parts for tag, parts in template["locales"].items()}
    for each in {*_folders(folder), *kept}:
        _write(each, PARTS, kept.get(each, {}))
        if not any(each.iterdir()):
            each.rmdir()


def _entries(folder: Path) -> Iterator[Path]:
    return (each for each in sorted(folder.iterdir()) if not each.name.startswith(".") and not each.name.endswith("~"))


def _folders(folder: Path) -> list[Path]:
    return [each for each in _entries(folder) if each.is_dir()]


def _named(parent: Path, name: str) -> Path:
    """The folder that is there already, in whatever letter case."""
    if not name or name.startswith(".") or Path(name).name != name:
        fail(Exit.BAD_SETTING, f"{name!r} cannot be a name of Sendy's. Check SENDY_API_URL.")
    parent.mkdir(parents=True, exist_ok=True)
    return next((each for each in _folders(parent) if each.name.lower() == name.lower()), parent / name)


def _read(folder: Path, files: dict[str, str]) -> Item:
    for each in _entries(folder):
        # A misspelt name would silently remove that part from the live template.
        if each.suffix.lower() in (".html", ".htm", ".txt", ".liquid") and each.name not in files.values():
            fail(Exit.BAD_INPUT, f"{each} is not one of {', '.join(files.values())}. Rename it or move it.")
    return {member: _text(folder / name, member) for member, name in files.items()}


def _text(path: Path, member: str) -> str:
    try:
        text = path.read_bytes().decode("utf-8-sig").replace("\r\n", "\n") if path.exists() else ""
    except UnicodeDecodeError:
        fail(Exit.BAD_INPUT, f"{path} is not UTF-8. Save it as UTF-8.")
    return text.strip() if member in _ONE_LINE else text


def _write(folder: Path, files: dict[str, str], members: Item) -> None:
    folder.mkdir(exist_ok=True)
    for member, name in files.items():
        if text := members.get(member):
            (folder / name).write_bytes((f"{text}\n" if member in _ONE_LINE else text).encode())
        else:
            (folder / name).unlink(missing_ok=True)
