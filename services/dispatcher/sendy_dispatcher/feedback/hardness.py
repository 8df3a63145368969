"""The name under which release 0.1.0 offered the bounce policy."""

from sendy_common.mail.hardness import is_hard

__all__ = ["is_hard"]
