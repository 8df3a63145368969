"""Intake owns accounts, API keys, domains, submissions, messages and the one job state machine.

Envoy and smtp-edge bring it mail, and dispatchers lease jobs from it. It calls billing to hold credits
and suppression to record bounces, and publishes every change to a job on Kafka.
"""
