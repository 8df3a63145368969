"""News of mail that has left: SES events, bounce mail and complaint reports."""
