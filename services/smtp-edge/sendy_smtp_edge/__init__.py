"""smtp-edge owns the SMTP dialogue with senders: TLS, login and limits. It keeps no state.

It passes each finished message to intake, and answers 250 only when intake has committed the jobs.
"""
