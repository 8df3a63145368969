"""Reads suppression lists from other providers and from spreadsheets, for the `sendy` command and the console."""
