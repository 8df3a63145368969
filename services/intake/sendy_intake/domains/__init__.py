"""Sender domains: who may send as whom, and the keys that sign for them."""
