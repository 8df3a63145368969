"""Billing owns grants, holds, balances, usage, and the account events about credits.

Intake calls it to hold a credit for each job. It settles holds from the job events in Kafka, and from
intake's reconciler when those are late or lost. It calls intake only to learn who a caller is.
"""
