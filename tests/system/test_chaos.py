"""A short chaos run, and proof that its verdict can fail."""

import re

import pytest

from chaos.run import Plan, chaos_run
from chaos.verdict import judge

pytestmark = pytest.mark.slow

LOSE_ACCOUNT_EVENTS = """
    CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.events = ARRAY[]::bytea[]; RETURN NEW; END';
    CREATE TRIGGER lose BEFORE INSERT ON account_outbox FOR EACH ROW EXECUTE FUNCTION lose()
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data = tmp_path_factory.mktemp("chaos")
    plan = Plan(jobs=2000, jobs_per_second=80, outages=15, glitches=30, abuse_scale=0.005, long_freezes=4, silences=3)
    with chaos_run(data, plan) as done:
        yield done


def test_nothing_is_lost_while_every_part_is_broken_in_turn(run):
    verdict = judge(run)
    assert verdict.problems == []
    assert verdict.figures["jobs"] >= 2000 and verdict.figures["client retries"] > 0
    assert verdict.figures["faults, password"] and verdict.figures["faults, read-only"]
    assert verdict.figures["faults"] == 52 and verdict.figures["faults, dropped connections"]
    assert all(verdict.figures[each] for each in ("faults, long freeze", "faults, silence", "webhook posts"))
    assert verdict.figures["jobs, by template"] and verdict.figures["jobs, stream news"]
    assert all(verdict.figures[each] for each in ("abusive jobs", "grants", "take-backs", "take-backs refused"))
    assert run.clerk.owed and verdict.figures["account events"] > len(run.clerk.owed)


def test_the_verdict_fails_on_a_wrong_figure_and_on_a_lost_account_event(run):
    account, sql = run.accounts[0], run.stack.sql
    sql("intake", "UPDATE daily_figures SET accepted = accepted + 1 WHERE account_id = $1", account.id)
    sql("billing", "UPDATE daily_usage SET accepted = accepted + 1 WHERE account_id = $1", account.id)
    sql("intake", LOSE_ACCOUNT_EVENTS)
    try:
        run.clerk.run_a_team()
    finally:
        sql("intake", "DROP FUNCTION lose CASCADE")

    problems = "\n".join(judge(run, patience_seconds=0).problems)
    for figure in "default accepted", "billed":
        assert re.search(f"Figure wrong: .* {account.id} {figure} is", problems)
    assert f"The figure `accepted` of account {account.id}" in problems
    for owed in run.clerk.owed[-9:]:
        assert f"Account event lost: {' '.join(owed)}" in problems


def test_the_verdict_fails_on_a_dropped_job_a_double_charge_and_an_unexplained_duplicate(run):
    query = "SELECT id::text, recipient FROM jobs WHERE status = 'accepted' AND attempts = 1 AND account_id = $1"
    dropped, doubled, unsent, garbled, *_ = run.stack.sql("intake", query, run.accounts[0].id)
    run.stack.sql("intake", "DELETE FROM jobs WHERE id = $1", dropped["id"])
    run.stack.sql("billing", "UPDATE daily_usage SET accepted = accepted + 1")
    run.provider.stored[doubled["recipient"]] *= 2
    run.provider.stored[unsent["recipient"]].clear()
    run.provider.stored[garbled["recipient"]][0].content = b"Subject: Hello\r\n\r\nRendered for another\r\n"
    run.endpoint.posts[:] = [post for post in run.endpoint.posts if post.data["job_id"] != doubled["id"]]

    problems = "\n".join(judge(run, patience_seconds=0).problems)
    assert f"Webhook lost: {doubled['id']}" in problems
    assert f"Job lost: {dropped['id']}" in problems
    assert f"Unexplained duplicate: {doubled['id']}" in problems
    assert f"Email lost: {unsent['id']}" in problems
    assert f"Wrong content: {garbled['recipient']}" in problems
    assert problems.count("Credit astray") == len(run.accounts)
