"""The whole of Sendy on one machine, with real Postgres, Kafka and Envoy. `dev.py` adds an inbox."""


class StartError(Exception):
    """Why the stack cannot start, in words for the person who ran it."""
