"""Accounts' endpoints: where they may be, and their secrets."""
