"""`make fuzz` is outside CI, so this keeps its targets working."""

import pytest

from tests.fuzz.targets import SEEDS_OF


@pytest.mark.parametrize("target", SEEDS_OF, ids=lambda target: target.__name__)
def test_what_a_target_asserts_holds_for_its_seeds_and_their_halves(target):
    for seed in SEEDS_OF[target]:
        target(seed)
        target(seed[: len(seed) // 2])
