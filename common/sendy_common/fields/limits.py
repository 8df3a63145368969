"""Limits that more than one service enforces."""

MAX_MESSAGE_BYTES = 40 * 1024 * 1024
MAX_RECIPIENTS = 100
MAX_BATCH_EMAILS = 100
MAX_SUBJECT_LENGTH = 4096

# Above this a message travels alone and is worked on off the event loop, so small ones never wait for it.
LARGE_MESSAGE_BYTES = 256 * 1024
# Of a request to a route that needs no key. SendGrid's batches of events, the largest, stop at 768 KB.
MAX_KEYLESS_BYTES = 2 * 1024 * 1024
