"""From a request or an SMTP transaction to committed jobs."""
