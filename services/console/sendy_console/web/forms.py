"""A posted form, and the token that makes it act once.

Every page that is shown gives its forms a new token: the sign-in's secret, the time, and a nonce. Posting the same
token with the same fields is a repeat. It gets the same request id, so the API makes nothing twice.
"""

import hashlib
import hmac
import json
import re
import secrets
import time
from dataclasses import dataclass, field

from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request

from sendy_common.errors import SendyError
from sendy_console.web.protection import is_from_another_site

_TOKEN = re.compile(r"(?P<secret>[\w-]+)\.(?P<shown_ms>\d{1,13})\.[0-9a-f]{32}", re.ASCII)
_NEVER_KEPT = ("form_token", "private_key")
# More would not fit in the cookie that carries a form through a sign-in.
_MAX_SMALL_BYTES = 2000


def new_token(session_secret: str) -> str:
    return f"{session_secret}.{time.time_ns() // 1_000_000}.{secrets.token_hex(16)}"


def fingerprint(*facts: object) -> str:
    """For a form's field `seen`: what its page showed of the thing that it changes."""
    return hashlib.sha256(repr([str(fact) for fact in facts]).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Form:
    fields: FormData = field(default_factory=FormData)
    upload: bytes = b""

    @classmethod
    async def read(cls, request: Request, max_bytes: int) -> "Form":
        if is_from_another_site(request):
            raise SendyError("permission_denied", "This form came from another site, so nothing was changed.")
        async with request.form(max_files=1, max_part_size=max_bytes) as posted:
            items = posted.multi_items()
            files = [await value.read() for _, value in items if isinstance(value, UploadFile)]
        return cls(FormData([(name, value) for name, value in items if isinstance(value, str)]), b"".join(files))

    @property
    def token(self) -> str:
        return str(self.fields.get("form_token", ""))

    def belongs_to(self, session_secret: str) -> bool:
        token = _TOKEN.fullmatch(self.token)
        return token is not None and hmac.compare_digest(token["secret"], session_secret)

    @property
    def shown_ms(self) -> int:
        token = _TOKEN.fullmatch(self.token)
        return int(token["shown_ms"]) if token else 0

    @property
    def request_id(self) -> str:
        content = repr(sorted(self.fields.multi_items())).encode() + self.upload
        return f"{self.shown_ms}.{hashlib.sha256(content).hexdigest()[:32]}"

    @property
    def typed(self) -> list[tuple[str, str]]:
        """What may be kept to fill the form again."""
        return [(name, str(value)) for name, value in self.fields.multi_items() if name not in _NEVER_KEPT]

    @property
    def entered(self) -> list[tuple[str, str]]:
        """The part of that which came from the user, and not from the page."""
        fixed = {"fixed", "is_drafted", "version", *str(self.fields.get("fixed", "")).split()}
        return [(name, value) for name, value in self.typed if value and name not in fixed]

    @property
    def outlasts_sign_in(self) -> bool:
        """Whether a cookie can carry it, or the page's script has a copy."""
        return "is_drafted" in self.fields or len(json.dumps(self.typed)) <= _MAX_SMALL_BYTES
