"""Templates with the `sendy` command."""

import shutil

import pytest

from tests.support.account import ok, unique_address
from tests.support.command import Command

FILES = {
    "a-welcome/subject.txt": "Hi {{ user.name }}\n",
    "a-welcome/body.html": "<p>{{ user.name }}\n{{ n }}</p>\n",
    "a-welcome/layout.txt": "base\n",
    "a-welcome/de/subject.txt": "Grüezi {{ user.name }}\n",
    "base/body.html": "<div>{{ content }}</div>",
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return root


def files_in(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}


def results(sendy, *arguments):
    return {each["name"]: (each["result"], each.get("version")) for each in sendy.json("templates", "push", *arguments)}


def test_pushing_makes_a_version_only_of_what_changed_and_pulling_gives_it_back(account, tmp_path):
    sendy, own, pulled = Command.of(account), write(tmp_path / "own", FILES), tmp_path / "pulled"

    assert results(sendy, own, "--dry-run") == {"base": ("new", None), "a-welcome": ("new", None)}
    assert results(sendy, own) == {"base": ("created", 1), "a-welcome": ("created", 1)}
    sendy("templates", "pull", pulled)
    assert files_in(pulled) == FILES

    write(own, {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in FILES.items()} | {"README.md": "Ours"})
    assert results(sendy, own) == {"base": ("unchanged", 1), "a-welcome": ("unchanged", 1)}

    shutil.rmtree(own / "a-welcome/de")
    (own / "a-welcome/layout.txt").unlink()
    assert results(sendy, own) == {"base": ("unchanged", 1), "a-welcome": ("updated", 2)}
    sendy("templates", "pull", pulled)
    assert set(files_in(pulled)) == {"a-welcome/subject.txt", "a-welcome/body.html", "base/body.html"}


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"base/body.htm": "a"}, "body.htm is not one of"),
        ({"base/layout.txt": "a-welcome"}, "cycle"),
        ({"base/body.html": "{{ content }}\n{% if %}"}, "line 2"),
        ({"other/subject.txt": "a"}, "needs body.html or body.txt"),
    ],
    ids=["misspelt", "cycle", "syntax", "no body"],
)
def test_a_fault_in_the_folder_is_named(account, tmp_path, files, said):
    sendy = Command.of(account)

    assert said in sendy("templates", "push", write(tmp_path, FILES | files), exits=2).stderr
    assert sendy.json("templates", "list") == []


@pytest.mark.parametrize(
    "files", [{"a-welcome/body.html": "{% if a %}"}, {"base/body.html": "<p>"}], ids=["if", "layout"]
)
def test_a_dry_run_gives_the_refusal_that_a_push_does(account, tmp_path, files):
    sendy, folder = Command.of(account), write(tmp_path, FILES | files)

    refusal = Command.of(account.with_new_key(scope="read"))("templates", "push", folder, "--dry-run", exits=2).stderr
    assert ok(account.api.get("/templates"))["data"] == []
    assert refusal == sendy("templates", "push", folder, exits=2).stderr


def test_a_template_is_shown_previewed_sent_and_deleted(account, provider, tmp_path):
    sendy, to = Command.of(account), unique_address()
    ok(account.api.post("/streams", json={"name": "alerts"}))
    sendy("templates", "push", write(tmp_path, FILES))
    filled = ("--var", "user.name=Ada", "--vars-file", "-", "--locale", "de-CH")

    assert "a-welcome" in sendy("templates", "list").stdout
    assert "\n[html]\n<p>{{ user.name }}\n" in sendy("templates", "show", "a-welcome").stdout
    assert len(sendy.json("templates", "versions", "base")) == 1
    shown = sendy("templates", "preview", "a-welcome", *filled, "--part=html", stdin='{"n": 7}')
    assert shown.stdout == "<div><p>Ada\n7</p>\n</div>"

    send = ("send", "--from", account.sender, "--to", to, "--stream=alerts", *filled)
    assert "need --template" in sendy(*send, stdin="{}", exits=2).stderr
    sent = sendy.json(*send, "--template=a-welcome", stdin='{"n": 7}')
    assert provider.wait_for(to).message["Subject"] == "Grüezi Ada"
    assert [email["id"] for email in sendy.json("emails", "--stream=alerts")] == [sent["id"]]

    sendy("templates", "delete", "a-welcome", "--yes")
    sendy("templates", "show", "a-welcome", exits=5)
