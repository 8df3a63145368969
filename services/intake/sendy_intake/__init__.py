"""Intake owns accounts, API keys, domains, balances, messages and the one job state machine.

Envoy and smtp-edge bring it mail, dispatchers lease jobs from it, and billing hands it grants. It calls suppression to
record bounces, and publishes every change to a job on Kafka.
"""
