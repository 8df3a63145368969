"""The operator's live figures, read from Kafka."""
