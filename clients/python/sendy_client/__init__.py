"""Sends mail through Sendy. Every send is retried under one idempotency key, so it is queued and charged once."""

from sendy_client.asynchronous import AsyncSendy
from sendy_client.calls import Result
from sendy_client.errors import SendyError
from sendy_client.synchronous import Sendy
from sendy_client.webhooks import WebhookError, verify_webhook

__all__ = ["AsyncSendy", "Result", "Sendy", "SendyError", "WebhookError", "verify_webhook"]
