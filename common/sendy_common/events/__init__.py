"""Events on their way from an outbox table, through Kafka, to a consumer."""
