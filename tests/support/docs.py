"""The code in the docs, so that tests can run it as a reader would."""

import re
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def code_block(page, containing):
    blocks = re.findall(r"^```\w+\n(.*?)^```", (CHECKOUT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    [block] = (each for each in blocks if containing in each)
    return block
