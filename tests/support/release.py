"""An earlier release, built from git into an environment of its own."""

import subprocess
import sys
import tempfile

import pytest

from sendy_deploy.local.programs import cached
from tests.support.checkout import ROOT, UV, run

FIRST_RELEASE, SECOND_RELEASE = "39b23b2", "5afd0c4"


def sendy_at(commit):
    """The `sendy` command of that commit."""

    def build(folder):
        with tempfile.TemporaryDirectory() as source:
            run("git", "archive", f"--output={source}/source.tar", commit, cwd=ROOT)
            run("tar", "--extract", "--file=source.tar", cwd=source)
            run(UV, "venv", "--python", sys.executable, folder)
            options = ["--python", folder / "bin/python", "--compile-bytecode", "--constraint", "constraints.txt"]
            run(UV, "pip", "install", *options, ".[local]", cwd=source)

    if subprocess.run(["git", "cat-file", "-e", commit], cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"This checkout has no history back to {commit}")
    return [cached(f"sendy-{commit}-{sys.implementation.cache_tag}", build) / "bin/sendy"]
