"""The console serves two sites: one for accounts, and one for the operator.

It owns no data. It calls intake, billing, suppression and webhooks with the key of whoever is signed in,
so they decide what that person may do. The dashboard counts the last hour of job events in Kafka, in memory.
"""
