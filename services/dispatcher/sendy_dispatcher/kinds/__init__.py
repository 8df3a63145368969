"""What is particular to each provider. To add one, write its module, list it here and give its webhook a route."""

import re

from sendy_dispatcher.kinds.base import Kind
from sendy_dispatcher.kinds.mailgun import Mailgun
from sendy_dispatcher.kinds.postfix import Postfix
from sendy_dispatcher.kinds.postmark import Postmark
from sendy_dispatcher.kinds.sendgrid import SendGrid
from sendy_dispatcher.kinds.ses import AmazonSes
from sendy_dispatcher.kinds.webhook import WebhookKind

__all__ = ["Kind", "kind_at", "make_kind"]

KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in (Kind, SendGrid, Mailgun, Postmark, AmazonSes, Postfix)}


def kind_at(host: str) -> str:
    """So that a URL with no `kind` does not pass senders' orders on to a provider that would obey them."""
    return next((name for name, kind in KINDS.items() if re.fullmatch(kind.hosts, host.removesuffix("."))), "")


def make_kind(name: str, webhook_key: str = "", configuration_set: str = "", broadcast_stream: str = "") -> Kind:
    """From the options of a provider's URL. A `ValueError` ends a sentence about that URL, and quotes none of it."""
    kind = KINDS.get(name.lower())
    if kind is None:
        raise ValueError(f"has an unknown `kind`. Use one of {', '.join(filter(None, KINDS))}")
    if webhook_key and not issubclass(kind, WebhookKind):
        raise ValueError("has a `webhook_key`, which needs a `kind` that has a webhook")
    if configuration_set and kind is not AmazonSes:
        raise ValueError("has a `configuration_set`, which only SES takes")
    if broadcast_stream and kind is not Postmark:
        raise ValueError("has a `broadcast_stream`, which needs `kind=postmark`")
    if kind is Postmark:
        return Postmark(webhook_key, broadcast_stream)
    if issubclass(kind, WebhookKind):
        return kind(webhook_key)
    return AmazonSes(configuration_set) if kind is AmazonSes else kind()
