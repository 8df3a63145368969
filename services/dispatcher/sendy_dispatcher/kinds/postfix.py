"""A Postfix that delivers to recipients' servers, and reports by mail to the bounce port."""

from collections.abc import Collection

from sendy_dispatcher.kinds.base import EnvelopeOptions, Kind


class Postfix(Kind):
    name = "postfix"
    # It would convert the body for a server without 8BITMIME, and so break the signature.
    eight_bit = False

    def envelope_options(self, mark: str, return_address: str, extensions: Collection[str]) -> EnvelopeOptions:
        # Notices go to the return address. If that is the sender's own, it would get one for every message.
        if "dsn" not in extensions or mark not in return_address:
            return EnvelopeOptions()
        return EnvelopeOptions(f" RET=HDRS ENVID={mark}", " NOTIFY=SUCCESS,DELAY,FAILURE")  # RFC 3461 4
