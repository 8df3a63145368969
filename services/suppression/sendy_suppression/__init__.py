"""Suppression owns each account's list of addresses not to write to, and the operator's blocks.

The dispatcher asks it before every attempt, and intake tells it of bounces, complaints and unsubscribes.
It calls intake only to learn who a caller is, and which streams an account has.
"""
