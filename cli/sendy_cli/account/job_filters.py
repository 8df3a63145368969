"""The options that choose jobs, which `sendy jobs list` and the bulk actions share."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any
from uuid import UUID

import typer

from sendy_cli.options import ForAccount, time_option
from sendy_cli.output import Item

# By option: its name in the API, and its type.
_FILTERS: dict[str, tuple[str, Any]] = {
    "status": ("status", Annotated[str | None, typer.Option(help="queued, processing, accepted or failed.")]),
    "delivery_status": ("delivery_status", Annotated[str | None, typer.Option(help="Such as delivered or bounced.")]),
    "error_code": ("error_code", Annotated[str | None, typer.Option(help="Such as attempts_exhausted.")]),
    "recipient": ("recipient", Annotated[str | None, typer.Option(help="A whole address.")]),
    "recipient_domain": ("recipient_domain", Annotated[str | None, typer.Option(help="Such as gmail.com.")]),
    "sender": ("from", Annotated[str | None, typer.Option("--from", help="The sender's address or domain.")]),
    "subject": ("subject", Annotated[str | None, typer.Option(help="Any part of it.")]),
    "template": ("template", Annotated[str | None, typer.Option(help="A template's name.")]),
    "template_version": ("template_version", Annotated[int | None, typer.Option(min=1, help="Its version.")]),
    "provider": ("provider", Annotated[str | None, typer.Option(help="One that was tried.")]),
    "key": ("idempotency_key", Annotated[str | None, typer.Option(help="An idempotency key.")]),
    "message_id": ("message_id", Annotated[str | None, typer.Option(help="A Message-ID header.")]),
    "request_id": ("request_id", Annotated[str | None, typer.Option(help="The request that made them.")]),
    "email_id": ("email_id", Annotated[UUID | None, typer.Option(help="The email that they belong to.")]),
    "resend_of": ("resend_of", Annotated[UUID | None, typer.Option(help="The job that they send again.")]),
    "tag": ("tag", Annotated[str | None, typer.Option(metavar="NAME=VALUE")]),
    "stream": ("stream", Annotated[str | None, typer.Option(help="A stream's name.")]),
    "api_key_id": ("api_key_id", Annotated[UUID | None, typer.Option(help="The id of the API key that sent them.")]),
    "after": ("created_after", Annotated[str | None, time_option("Made after then.")]),
    "before": ("created_before", Annotated[str | None, time_option("Made before then.")]),
    "ended_after": ("ended_after", Annotated[str | None, time_option("Accepted or failed after then.")]),
    "ended_before": ("ended_before", Annotated[str | None, time_option("Accepted or failed before then.")]),
    "account": ("account_id", ForAccount),
}


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command every filter as an option. Its first parameter gets those in use, as the API takes them."""

    @wraps(command)
    def run(**options: Any) -> None:
        given = {name: options.pop(option) for option, (name, _) in _FILTERS.items()}
        filters: Item = {
            name: value if isinstance(value, int) else str(value) for name, value in given.items() if value is not None
        }
        if (tag := filters.get("tag")) and ":" not in tag.partition("=")[0]:
            filters["tag"] = tag.replace("=", ":", 1)  # `send` takes name=value, and the API name:value
        command(filters, **options)

    own = list(inspect.signature(command).parameters.values())[1:]
    kind = inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter(name, kind, default=None, annotation=type) for name, (_, type) in _FILTERS.items()]
    parameters = [*added, *(each.replace(kind=kind) for each in own)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
