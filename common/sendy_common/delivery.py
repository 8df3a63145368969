"""What can be learned about a job after a provider has taken it, and the blocks that follow."""

from enum import StrEnum

# A job's delivery status only moves rightwards, so repeated and out-of-order events give one result.
DELIVERY_STATUSES = ("unknown", "delayed", "soft_bounced", "delivered", "bounced", "complained")


class Reason(StrEnum):
    """Why an address is on a suppression list."""

    MANUAL = "manual"
    HARD_BOUNCE = "hard_bounce"
    COMPLAINT = "complaint"
    UNSUBSCRIBE = "unsubscribe"


# The statuses that block the address for the whole account, with the reason that its entry shows.
SUPPRESSION_REASONS = {"bounced": Reason.HARD_BOUNCE, "complained": Reason.COMPLAINT}
