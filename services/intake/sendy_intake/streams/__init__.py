"""Streams: the kinds of mail within an account."""
