"""Finds jobs and emails, and shows them to callers."""
