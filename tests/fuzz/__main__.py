"""Coverage-guided fuzzing: `make fuzz ARGS="headers -max_total_time=600"`."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["sendy_common", "sendy_intake", "sendy_dispatcher"]):
    from tests.fuzz.targets import SEEDS_OF

target = {each.__name__: each for each in SEEDS_OF}[sys.argv[1]]
corpus = Path(tempfile.mkdtemp(prefix="sendy-fuzz-"))
for number, seed in enumerate(SEEDS_OF[target]):
    (corpus / str(number)).write_bytes(seed)
flags = ["-max_total_time=600", "-timeout=5", "-max_len=8192", f"-artifact_prefix={corpus}/", *sys.argv[2:]]
atheris.Setup([sys.argv[0], str(corpus), *flags], target)
atheris.Fuzz()
