import json
import re
import shutil

import pytest
import yaml

from tests.support.checkout import ROOT, run

ALERTS = ROOT / "deploy/monitoring/alerts.yaml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]

# A sample a minute for an hour, in promtool's notation: the series when all is well, and when it is not.
STEADY = {
    'sendy_jobs_failed_total{code="canceled"}': "0+500x60",
    'sendy_acceptance_seconds_count{kind="transactional"}': "0+100x60",
    'sendy_acceptance_seconds_bucket{kind="transactional", le="300.0"}': "0+100x60",
    'sendy_acceptance_seconds_bucket{kind="transactional", le="+Inf"}': "0+100x60",
    'sendy_rpc_seconds_count{method="SendEmail"}': "0+100x60",
    'sendy_attempts_total{provider="smtp://relay", result="accepted"}': "0+1000x60",
}
TROUBLES = {
    "SendyReplicaDown": ('up{job="sendy"}', "1x60", "0x60"),
    "SendyJobsAreLate": ('sendy_oldest_due_job_seconds{kind="transactional"}', "2x60", "0+60x60"),
    "SendyBulkJobsAreLate": ('sendy_oldest_due_job_seconds{kind="bulk"}', "0+60x60", "20000+60x60"),
    "SendyAcceptanceIsSlow": ('sendy_acceptance_seconds_bucket{kind="transactional", le="60.0"}', "0+95x60", "0+50x60"),
    "SendyJobsAreFailing": ('sendy_jobs_failed_total{code="provider_rejected"}', "0+2x60", "0x57 300x2"),
    "SendySubmissionsAreRefused": (
        'sendy_submissions_refused_total{name="insufficient_credits"}',
        "0x58 2 3",
        "0+5x60",
    ),
    "SendyCallsAreFailing": ('sendy_rpc_errors_total{method="SendEmail", name="unavailable"}', "0+1x60", "0+10x60"),
    "SendyProviderCircuitOpen": ('sendy_provider_circuit_open{provider="smtp://relay"}', "0x60", "1x60"),
    "SendyProviderRefusesAll": ('sendy_provider_refusing{provider="smtp://relay"}', "0x60", "0x59 1"),
    "SendyAccountHeld": ('sendy_accounts_held_total{provider="smtp://relay"}', "3x60", "3x55 4x4"),
    "SendyUnknownRoute": ("sendy_unknown_route_jobs_total", "3x60", "3x55 4x4"),
    "SendyOutboxBacklog": ("sendy_outbox_events", "50x60", "0+100x60"),
    "SendyConsumerLag": ('sendy_consumer_lag_events{consumer="billing"}', "500x60", "0+1000x60"),
    "SendyConsumerStalled": ('sendy_consumer_stalled_seconds{consumer="billing"}', "0x59 60", "0+60x60"),
    "SendyChoreIsFailing": ('sendy_chore_failures_total{chore="relay"}', "0x55 5x4", "0+2x60"),
    "SendyWorkSetAside": ('sendy_set_aside_total{by="billing"}', "0x60", "0x55 1x4"),
    "SendyWorkSetAside, and still kept": ('sendy_set_aside_events{by="webhooks"}', "1x30 0x30", "1x60"),
    "SendyWebhooksAreLate": ("sendy_webhook_oldest_due_seconds", "2x60", "0+60x60"),
    "SendyOldHolds": ("sendy_oldest_open_hold_seconds", "80000+60x60", "180000+60x60"),
    "SendyComplaintRateHigh": ('sendy_feedback_total{result="complained"}', "0+0.5x60", "0+2x60"),
    "SendyBounceRateHigh": ('sendy_feedback_total{result="bounced"}', "0+10x60", "0+80x60"),
    "SendyCreditsLow": ('sendy_low_credits_available{account_id="a"}', "5x30 stale", "5x30 0x30"),
    "SendyAccountAutoPaused": ('sendy_auto_paused{account_id="a"}', "1x30 stale", "1x60"),
    "SendyAccountEventsAreLate": ("sendy_account_outbox_events", "0x55 2x4", "2x60"),
    "SendyKeyLeaked": ("sendy_leaked_keys_total", "3x60", "3x55 4x4"),
    "SendyDomainLostVerification": ('sendy_domains{status="unverified"}', "2x60", "2x55 3x4"),
    "SendyUnsubscribesAreFailing": ('sendy_unsubscribe_requests_total{result="unavailable"}', "0x57 2x2", "0+1x60"),
}

needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool comes with Prometheus")


def test_every_alert_has_an_entry_in_the_runbook():
    entries = re.findall(r"^### (Sendy\w+)$", (ROOT / "docs/operations.md").read_text(), re.MULTILINE)
    assert entries == [rule["alert"] for rule in RULES]


@needs_promtool
def test_promtool_accepts_the_rules_and_the_dashboards_queries(tmp_path):
    panels = json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "dashboard.yaml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert run("promtool", "check", "rules", ALERTS, tmp_path / "dashboard.yaml").count("SUCCESS") == 2


@pytest.mark.slow
@needs_promtool
def test_each_alert_fires_on_its_own_trouble_and_on_no_other(tmp_path):
    def case(trouble):
        alert = trouble.partition(",")[0]
        series = STEADY | {name: bad if each == trouble else good for each, (name, good, bad) in TROUBLES.items()}
        firing = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "1h",
            "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}],
        }
        inputs = [{"series": name, "values": values} for name, values in series.items()]
        return {"interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}

    assert {rule["alert"] for rule in RULES} <= TROUBLES.keys()
    cases = {"rule_files": [str(ALERTS)], "tests": [case(trouble) for trouble in TROUBLES]}
    (tmp_path / "cases.yaml").write_text(yaml.safe_dump(cases))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "cases.yaml")
