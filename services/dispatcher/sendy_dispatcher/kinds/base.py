"""What a kind of provider can change about sending."""

import re
from collections.abc import Collection
from typing import ClassVar, NamedTuple

from sendy_common.mail.headers import without_fields

MARK_KEY = "sendy_job"  # under which a provider is given the job's mark, and gives it back


class EnvelopeOptions(NamedTuple):
    """ESMTP parameters, each with a space before it."""

    mail: str = ""
    rcpt: str = ""


class Kind:
    """A plain relay, which gets the message as it is."""

    name: ClassVar[str] = ""
    hosts: ClassVar[str] = ""  # a pattern for the names of its relays
    # A pattern for whole names. A sender who could set them would be giving orders as the operator.
    removed_headers: ClassVar[str] = ""
    # Headers that the provider rewrites, which would break our signature.
    leave_unsigned: ClassVar[tuple[str, ...]] = ()
    # Whether 8-bit bodies are safe with it, if it offers 8BITMIME.
    eight_bit: ClassVar[bool] = True
    # The most that it sends, if it takes more and then drops it. 0 leaves that to its SIZE.
    max_bytes: ClassVar[int] = 0
    # Whether receivers see the return address that Sendy gave.
    keeps_return_address: ClassVar[bool] = True
    # Its own words for a refusal that is about the operator's account with it.
    account_trouble: ClassVar[re.Pattern[str] | None] = None

    def clean(self, content: bytes) -> bytes:
        """The message without what this provider must not get. It is the same for every recipient."""
        return without_fields(content, self.removed_headers) if self.removed_headers else content

    def headers(self, mark: str, *, bulk: bool = False) -> bytes:
        """The lines to put in front of one job's message, unsigned."""
        added = self._added_headers(mark) | (self._bulk_headers() if bulk else {})
        return "".join(f"{name}: {value}\r\n" for name, value in added.items()).encode()

    def envelope_options(self, mark: str, return_address: str, extensions: Collection[str]) -> EnvelopeOptions:
        """`extensions` are those that the relay offers, in lower case."""
        return EnvelopeOptions()

    def blames_account(self, reply: str) -> bool:
        return bool(self.account_trouble and self.account_trouble.search(reply))

    def _added_headers(self, mark: str) -> dict[str, str]:
        return {}

    def _bulk_headers(self) -> dict[str, str]:
        return {}
