"""Forgets: what is past its retention, and what is erased on request."""
