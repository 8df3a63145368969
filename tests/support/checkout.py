"""The repository's own files: commands in the docs, and files that are generated from the code."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def run(*command, **options):
    """Returns the output of a command that must succeed."""
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def block(page, heading, language="sh"):
    """The first block of that language under a heading in the docs."""
    text = (ROOT / "docs" / page).read_text()
    return re.search(rf"^#+ {heading}\n.*?^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)[1]


def follow(page, *headings, **options):
    """Runs the first block of commands under each heading, in one shell."""
    commands = "".join(block(page, heading) for heading in headings)
    return run("bash", "-euo", "pipefail", "-c", commands, **options)


def assert_fresh(path, text):
    if os.environ.get("REGENERATE"):
        path.write_text(text)
    assert path.read_text() == text, f"If the change is meant, run this test with REGENERATE=1 and commit {path}"
