"""Intake's part of `sendy repair`: catches up with what Kafka and billing know, all in the caller's transaction."""
