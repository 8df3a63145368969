"""Checks that a post really comes from one of our Amazon SNS topics."""

import base64
import re
from typing import Literal

import httpx
from cachetools import LRUCache
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA1, SHA256
from pydantic import BaseModel

from sendy_common.errors import SendyError, unavailable

SNS_SECONDS = 5

_TOPIC = re.compile(r"arn:aws(-cn|-us-gov)?:sns:([a-z0-9-]+):\d{12}:[\w-]+")
_NOTIFICATION_FIELDS = ("Message", "MessageId", "Subject", "Timestamp", "TopicArn", "Type")
_CONFIRMATION_FIELDS = ("Message", "MessageId", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type")


class Post(BaseModel):
    Type: Literal["Notification", "SubscriptionConfirmation", "UnsubscribeConfirmation"]
    MessageId: str
    TopicArn: str
    Message: str
    Timestamp: str
    SignatureVersion: Literal["1", "2"]
    Signature: str
    SigningCertURL: str
    Subject: str | None = None
    SubscribeURL: str | None = None
    Token: str | None = None

    def signed_text(self) -> bytes:
        names = _NOTIFICATION_FIELDS if self.Type == "Notification" else _CONFIRMATION_FIELDS
        return "".join(f"{name}\n{value}\n" for name in names if (value := getattr(self, name)) is not None).encode()


def parse_topics(arns: str) -> dict[str, str]:
    """Each topic's ARN, with the only origin that may serve its certificates."""
    origins = {}
    for arn in filter(None, map(str.strip, arns.split(","))):
        match = _TOPIC.fullmatch(arn)
        if not match:
            raise ValueError("must be ARNs like arn:aws:sns:eu-west-1:123456789012:name")
        origins[arn] = f"https://sns.{match[2]}.amazonaws.com" + (".cn" if match[1] == "-cn" else "")
    return origins


class Sns:
    def __init__(self, topics: str, endpoint_url: str | None) -> None:
        self._origins = parse_topics(topics)
        self._endpoint_url = endpoint_url and endpoint_url.rstrip("/")
        self._keys: LRUCache[str, rsa.RSAPublicKey] = LRUCache(32)

    async def verify(self, post: Post) -> None:
        # A good signature shows only that some topic sent it, and anybody can make a topic.
        origin = self._origins.get(post.TopicArn)
        if origin is None:
            raise _forged("its topic is not in SENDY_SNS_TOPICS")
        if not re.fullmatch(re.escape(origin) + r"/[\w-]+\.pem", post.SigningCertURL, re.ASCII):
            raise _forged("its certificate is not at SNS in the topic's region")
        digest = SHA1() if post.SignatureVersion == "1" else SHA256()
        try:
            key = await self._signing_key(origin, post.SigningCertURL)
            key.verify(base64.b64decode(post.Signature), post.signed_text(), padding.PKCS1v15(), digest)
        except (InvalidSignature, ValueError):
            raise _forged("its signature is wrong") from None

    async def confirm(self, post: Post) -> None:
        """The URL is built here, so nothing in a post can choose where we connect."""
        query = httpx.QueryParams(Action="ConfirmSubscription", TopicArn=post.TopicArn, Token=post.Token)
        await self._get(self._origins[post.TopicArn], f"/?{query}")

    async def _signing_key(self, origin: str, url: str) -> rsa.RSAPublicKey:
        if url not in self._keys:
            key = x509.load_pem_x509_certificate(await self._get(origin, url.removeprefix(origin))).public_key()
            if not isinstance(key, rsa.RSAPublicKey):
                raise ValueError("not an RSA key")
            self._keys[url] = key
        return self._keys[url]

    async def _get(self, origin: str, path: str) -> bytes:
        try:
            async with httpx.AsyncClient(timeout=SNS_SECONDS, follow_redirects=False) as client:
                response = await client.get((self._endpoint_url or origin) + path)
        except httpx.HTTPError as error:
            raise unavailable("SNS could not be reached") from error
        if response.status_code in (403, 404):
            raise _forged("SNS does not know its certificate or token")
        if response.status_code != 200:
            raise unavailable(f"SNS answered {response.status_code}")
        return response.content


def _forged(why: str) -> SendyError:
    return SendyError("permission_denied", f"The post was ignored, because {why}.")
