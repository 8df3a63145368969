"""From an event to a post, and the log that it leaves."""
