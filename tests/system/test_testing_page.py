"""The page on testing an application, followed to the letter."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.docs import code_block
from tests.support.stack import clean_environment


@pytest.mark.slow
def test_the_script_starts_sendy_runs_the_example_test_and_stops(tmp_path):
    (tmp_path / "test_welcome.py").write_text(code_block("testing.md", "def wait_for_mail"))
    script = code_block("testing.md", "sendy dev").replace("/tmp/sendy", "data")
    environment = clean_environment() | {"no_proxy": "*", "SENDY_DNS_SERVER": "127.0.0.1:9"}
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"

    result = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and "1 passed" in result.stdout, result.stdout + result.stderr
    assert not (tmp_path / "data/env").exists()
