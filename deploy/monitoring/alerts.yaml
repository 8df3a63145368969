# Each alert has an entry under its name in docs/operations.md.
# They expect every replica to be scraped under a job whose name starts with `sendy`.
groups:
- name: sendy
  rules:
  - alert: SendyReplicaDown
    expr: up{job=~"sendy.*"} == 0 or absent(up{job=~"sendy.*"})
    for: 5m
    labels: {severity: warning}
    annotations: {summary: "Prometheus cannot reach Sendy {{ $labels.instance }}"}

  - alert: SendyJobsAreLate
    expr: max(sendy_oldest_due_job_seconds{kind="transactional"}) > 300
    for: 5m
    labels: {severity: critical}
    annotations: {summary: "A transactional job has been due for {{ $value | humanizeDuration }}"}

  - alert: SendyBulkJobsAreLate
    expr: max(sendy_oldest_due_job_seconds{kind="bulk"}) > 6 * 3600
    for: 5m
    labels: {severity: warning}
    annotations: {summary: "A bulk job has been due for {{ $value | humanizeDuration }}"}

  - alert: SendyAcceptanceIsSlow
    expr: |
      histogram_quantile(0.9, sum by (le) (rate(sendy_acceptance_seconds_bucket{kind="transactional"}[10m]))) > 60
    for: 10m
    labels: {severity: warning}
    annotations: {summary: "A tenth of transactional mail takes {{ $value | humanizeDuration }} to leave"}

  # Canceled jobs and suppressed addresses are what someone asked for.
  - alert: SendyJobsAreFailing
    expr: |
      sum(increase(sendy_jobs_failed_total{code!~"canceled|recipient_suppressed"}[15m])) > 10
        > 0.05 * sum(increase(sendy_acceptance_seconds_count[15m]))
    labels: {severity: critical}
    annotations: {summary: "{{ $value | humanize }} jobs failed for good in 15 minutes"}

  - alert: SendySubmissionsAreRefused
    expr: |
      sum by (name) (increase(
        sendy_submissions_refused_total{name=~"insufficient_credits|account_paused|sender_identity_unavailable"}[10m]
      )) > 10
    labels: {severity: critical}
    annotations: {summary: "{{ $value | humanize }} sends were refused as {{ $labels.name }} in 10 minutes"}

  - alert: SendyCallsAreFailing
    expr: |
      sum by (method) (rate(sendy_rpc_errors_total{name=~"unavailable|internal"}[5m]))
        / sum by (method) (rate(sendy_rpc_seconds_count[5m])) > 0.05
    for: 5m
    labels: {severity: critical}
    annotations: {summary: "{{ $value | humanizePercentage }} of {{ $labels.method }} calls fail"}

  - alert: SendyProviderCircuitOpen
    expr: max by (provider) (sendy_provider_circuit_open) == 1
    for: 5m
    labels: {severity: warning}
    annotations: {summary: "{{ $labels.provider }} is down or refuses the login"}

  - alert: SendyProviderRefusesAll
    expr: max by (provider) (sendy_provider_refusing) == 1
    labels: {severity: critical}
    annotations: {summary: "{{ $labels.provider }} refuses every message alike"}

  - alert: SendyAccountHeld
    expr: sum by (provider) (increase(sendy_accounts_held_total[15m])) > 0
    labels: {severity: warning}
    annotations: {summary: "{{ $labels.provider }} refuses all of one account's mail"}

  - alert: SendyUnknownRoute
    expr: sum(increase(sendy_unknown_route_jobs_total[15m])) > 0
    labels: {severity: warning}
    annotations: {summary: "An account's route names no provider that the dispatcher has"}

  - alert: SendyOutboxBacklog
    expr: max(sendy_outbox_events) > 1000
    for: 10m
    labels: {severity: warning}
    annotations: {summary: "{{ $value }} events are waiting for Kafka"}

  - alert: SendyConsumerLag
    expr: max by (consumer) (sendy_consumer_lag_events) > 10000
    for: 10m
    labels: {severity: warning}
    annotations: {summary: "{{ $labels.consumer }} is {{ $value }} events behind"}

  - alert: SendyConsumerStalled
    expr: max by (consumer) (sendy_consumer_stalled_seconds) > 300
    labels: {severity: warning}
    annotations: {summary: "{{ $labels.consumer }} has handled no event for {{ $value | humanizeDuration }}"}

  - alert: SendyChoreIsFailing
    expr: sum by (chore) (increase(sendy_chore_failures_total[3m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations: {summary: "The background loop {{ $labels.chore }} keeps failing"}

  - alert: SendyWorkSetAside
    expr: sum by (by) (increase(sendy_set_aside_total[15m])) > 0 or max by (by) (sendy_set_aside_events) > 0
    labels: {severity: warning}
    annotations: {summary: "{{ $labels.by }} met an event or a job that it could not process"}

  - alert: SendyWebhooksAreLate
    expr: max(sendy_webhook_oldest_due_seconds) > 300
    for: 10m
    labels: {severity: warning}
    annotations: {summary: "A webhook has been due for {{ $value | humanizeDuration }}"}

  # By default a job runs out of attempts within 28 hours, unless it waits for a schedule, a pause or an outage.
  - alert: SendyOldHolds
    expr: max(sendy_oldest_open_hold_seconds) > 48 * 3600
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "A credit has been held for {{ $value | humanizeDuration }}"}

  # Mailbox providers ask for under 0.1%, and start refusing mail at 0.3%.
  - alert: SendyComplaintRateHigh
    expr: |
      sum(increase(sendy_feedback_total{result="complained"}[1d]))
        / (sum(increase(sendy_attempts_total{result="accepted", provider!="simulator"}[1d])) > 1000) > 0.001
    for: 15m
    labels: {severity: critical}
    annotations: {summary: "{{ $value | humanizePercentage }} of the last day's mail was reported as spam"}

  - alert: SendyBounceRateHigh
    expr: |
      sum(increase(sendy_feedback_total{result="bounced"}[1d]))
        / (sum(increase(sendy_attempts_total{result="accepted", provider!="simulator"}[1d])) > 1000) > 0.05
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "{{ $value | humanizePercentage }} of the last day's mail bounced"}

  - alert: SendyCreditsLow
    expr: min by (account_id) (sendy_low_credits_available)
    for: 1m
    labels: {severity: warning}
    annotations: {summary: "Account {{ $labels.account_id }} has {{ $value }} credits left"}

  - alert: SendyAccountAutoPaused
    expr: max by (account_id) (sendy_auto_paused) == 1
    labels: {severity: critical}
    annotations: {summary: "Account {{ $labels.account_id }} was paused for its bounces or complaints"}

  - alert: SendyAccountEventsAreLate
    expr: max(sendy_account_outbox_events) > 0
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "{{ $value }} account events are waiting for Kafka"}

  - alert: SendyKeyLeaked
    expr: sum(increase(sendy_leaked_keys_total[15m])) > 0
    labels: {severity: warning}
    annotations: {summary: "An API key was reported as leaked"}

  - alert: SendyDomainLostVerification
    expr: max(sendy_domains{status="unverified"}) > max(sendy_domains{status="unverified"} offset 1h)
    labels: {severity: critical}
    annotations: {summary: "A sender domain's records are gone, so its mail fails"}

  - alert: SendyUnsubscribesAreFailing
    expr: sum(increase(sendy_unsubscribe_requests_total{result="unavailable"}[5m])) > 0
    for: 10m
    labels: {severity: critical}
    annotations: {summary: "Recipients cannot unsubscribe"}
