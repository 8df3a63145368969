"""Recipients at simulator.test, which never leave Sendy."""

from sendy_dispatcher.providers.base import Outcome, accepted, deferred, rejected

NAME = "simulator"

_OUTCOMES = {
    "delivered": accepted("250 2.0.0 Taken by the simulator, to be delivered", "delivered"),
    "bounce": accepted("250 2.0.0 Taken by the simulator, to bounce as an unknown user", "bounced"),
    "soft-bounce": accepted("250 2.0.0 Taken by the simulator, to bounce as a full mailbox", "soft_bounced"),
    "complaint": accepted("250 2.0.0 Taken by the simulator, to be reported as spam", "complained"),
    "tempfail": deferred("451 4.3.0 Simulated temporary failure"),
    "reject": rejected("554 5.6.0 Simulated rejection"),
}
_UNKNOWN = rejected(f"The simulator has no such mailbox. Use one of: {', '.join(_OUTCOMES)}.")


def simulate(recipient: str) -> Outcome | None:
    """None for a real recipient."""
    local_part, _, domain = recipient.lower().rpartition("@")
    if domain != "simulator.test":
        return None
    return _OUTCOMES.get(local_part.partition("+")[0], _UNKNOWN)
