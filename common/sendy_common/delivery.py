"""What can be learned about a job after a provider has taken it."""

# A job's delivery status only moves rightwards, so repeated and out-of-order events give one result.
DELIVERY_STATUSES = ("unknown", "delayed", "soft_bounced", "delivered", "bounced", "complained")

# The statuses that block the address, with the reason that its entry shows.
SUPPRESSION_REASONS = {"bounced": "hard_bounce", "complained": "complaint"}
