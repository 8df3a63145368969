"""Email addresses and domain names: what is valid, and when two are the same."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from email_validator import EmailNotValidError, validate_email

from sendy_common.errors import bad_field
from sendy_common.fields import quoted

MAX_ADDRESS_BYTES = 254  # RFC 5321 4.5.3.1.3
_PLAIN_LOCAL_PART = re.compile(r"[\w+-]+(\.[\w+-]+)*", re.ASCII)
_MISPLACED_PERIOD = re.compile(r"^\.|\.\.|\.$")
_PERIOD_CURE = (
    "Before the @, a period cannot come first, last or after another. If the address really is so, put that part in "
    'double quotes, as in "taro..y"@example.org.'
)


class Address(NamedTuple):
    local_part: str
    domain: str  # lower case, IDNA 2008

    @property
    def text(self) -> str:
        """As it travels."""
        return f"{self.local_part}@{self.domain}"

    @property
    def key(self) -> str:
        """Equal for addresses that are the same."""
        return address_key(self.text)


def address_key(text: str) -> str:
    """For an address whose domain is already in ASCII."""
    return text.lower()


def parse_address(field: str, text: str) -> Address:
    text = text.strip()
    local_part, at_sign, domain = text.rpartition("@")
    try:
        if len(text) > MAX_ADDRESS_BYTES:
            raise EmailNotValidError("It is too long.")
        if not at_sign:
            raise EmailNotValidError("An email address must have an @-sign.")
        # Checking a domain is slow and domains repeat, so it is checked apart, and only once.
        if not _PLAIN_LOCAL_PART.fullmatch(local_part):
            local_part = _checked_local_part(local_part)
        address = Address(local_part, _ascii_domain(domain))
        if len(address.text.encode()) > MAX_ADDRESS_BYTES:
            raise EmailNotValidError("It is too long.")
    except EmailNotValidError as error:
        raise bad_field(field, f"is not an email address: {quoted(text)}. {str(error)[:200]}") from None
    return address


def parse_domain(field: str, text: str) -> str:
    try:
        return _ascii_domain(text.strip().removesuffix(".")[:300])
    except EmailNotValidError:
        raise bad_field(field, f"must be a domain name such as example.com, not {quoted(text)}.") from None


def unicode_domain(name: str) -> str:
    """A domain or an address as people write it, where the API has it in ASCII."""
    local_part, at_sign, domain = name.rpartition("@")
    try:
        return (
            local_part + at_sign + re.sub(r"(?<![^.])xn--([^.]+)", lambda m: m[1].encode().decode("punycode"), domain)
        )
    except UnicodeError:
        return name


def _checked_local_part(local_part: str) -> str:
    is_quoted = local_part.startswith('"')
    if not is_quoted and _MISPLACED_PERIOD.search(local_part):
        raise EmailNotValidError(_PERIOD_CURE)
    checked = validate_email(f"{local_part}@a.io", check_deliverability=False, allow_quoted_local=True)
    return checked.local_part if is_quoted else unicodedata.normalize("NFC", local_part)


@lru_cache(maxsize=10_000)
def _ascii_domain(domain: str) -> str:
    # `test_environment` admits `.test`, for the simulator, and makes no DNS query.
    return validate_email(f"a@{domain}", test_environment=True).ascii_domain
