"""The dispatcher owns providers, DKIM signing, and the reading of providers' replies and feedback.

It leases jobs from intake, asks suppression about each, sends, and reports back. It keeps no state.
"""
