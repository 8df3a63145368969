"""Billing owns the money: grants, one charge for each accepted job, and usage.

It hands each grant to intake, which keeps the balance that sending needs, so mail is taken while billing is down. It
charges from the job events in Kafka, and asks intake for those that are late or lost.
"""
