"""News of mail that has left: providers' events, bounce mail and complaint reports."""
