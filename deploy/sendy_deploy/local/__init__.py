"""`sendy dev`: the whole of Sendy on one machine, with real Postgres, Kafka, Envoy and Mailpit."""


class StartError(Exception):
    """Why the stack cannot start, in words for the person who ran it."""
