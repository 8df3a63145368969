"""The providers that dispatchers report: their names, which routes are checked against, and their state."""
