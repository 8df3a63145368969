"""The ways out: an SMTP relay, Amazon SES, and the simulator."""
