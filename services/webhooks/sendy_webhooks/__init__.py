"""Webhooks owns accounts' endpoints and the queue of deliveries to them.

It reads both topics from Kafka as any outside consumer would, queues one delivery for each endpoint that
wants an event, and posts them as Standard Webhooks says. It calls intake only to learn who a caller is.
"""
