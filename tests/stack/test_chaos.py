"""A short chaos run, and proof that its verdict can fail."""

import pytest

from chaos.run import chaos_run
from chaos.verdict import judge

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data = tmp_path_factory.mktemp("chaos")
    with chaos_run(data, seed=1, fault_count=15, jobs=2000, jobs_per_second=80, abuse_scale=0.005) as done:
        yield done


def test_nothing_is_lost_while_every_part_is_broken_in_turn(run):
    verdict = judge(run)
    assert verdict.problems == []
    assert verdict.figures["jobs"] >= 2000 and verdict.figures["client retries"] > 0
    assert verdict.figures["faults, password"] and verdict.figures["faults, read-only"]
    assert verdict.figures["abusive jobs"] > 0


def test_the_verdict_fails_on_a_dropped_job_a_double_charge_and_an_unexplained_duplicate(run):
    query = "SELECT id::text, recipient FROM jobs WHERE status = 'accepted' AND attempts = 1 AND account_id = $1"
    dropped, doubled, unsent, *_ = run.stack.sql("intake", query, run.accounts[0].id)
    run.stack.sql("intake", "DELETE FROM jobs WHERE id = $1", dropped["id"])
    run.stack.sql("billing", "UPDATE balances SET available = available - 1, used = used + 1 WHERE available > 0")
    run.provider.stored[doubled["recipient"]] *= 2
    run.provider.stored[unsent["recipient"]].clear()

    problems = "\n".join(judge(run, patience_seconds=0).problems)
    assert f"Job lost: {dropped['id']}" in problems
    assert f"Unexplained duplicate: {doubled['id']}" in problems
    assert f"Email lost: {unsent['id']}" in problems
    assert problems.count("Credit astray") == len(run.accounts)
