"""What may limit an API key, and the rule that limits are handed down."""

from datetime import UTC, datetime
from typing import NamedTuple

from sendy.intake.v1.admin_pb2 import CreateAccountKeyRequest
from sendy.intake.v1.api_keys_pb2 import CreateApiKeyRequest
from sendy_common.errors import SendyError, bad_field
from sendy_common.fields import moment
from sendy_common.fields.addresses import parse_domain

MAX_DOMAINS = 100


class Limits(NamedTuple):
    scope: str
    expires_at: datetime | None
    domains: list[str]

    @classmethod
    def of(cls, request: CreateApiKeyRequest | CreateAccountKeyRequest) -> "Limits":
        if not request.scope:
            raise bad_field("scope", "is required: `full`, `send`, `read` or `support`.")
        expires_at = moment("expires_at", request.expires_at) if request.HasField("expires_at") else None
        if expires_at and expires_at <= datetime.now(UTC):
            raise bad_field("expires_at", "has already passed, so the key could never be used.")
        if len(request.domains) > MAX_DOMAINS:
            raise bad_field("domains", f"may hold {MAX_DOMAINS} names. Leave it out to allow all of the account's.")
        domains = dict.fromkeys(parse_domain("domains", name) for name in request.domains)
        return cls(request.scope, expires_at, list(domains))

    def require_within(self, maker: "Limits") -> None:
        """Only a key of scope `full` can make keys, so any scope will do."""
        if maker.expires_at and not (self.expires_at and self.expires_at <= maker.expires_at):
            latest = maker.expires_at.astimezone(UTC).isoformat().replace("+00:00", "Z")
            raise _wider(f"Give an `expires_at` no later than {latest}.")
        if maker.domains and not (self.domains and set(self.domains) <= set(maker.domains)):
            raise _wider(f"Give `domains` from among its own: {', '.join(maker.domains)[:300]}.")


def _wider(cure: str) -> SendyError:
    return SendyError("permission_denied", f"A key cannot make one that is less limited than itself. {cure}")
