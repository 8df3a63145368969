"""Keeps one account from using up what all accounts need."""
