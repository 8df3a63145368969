"""`sendy events`."""

from typing import Annotated
from uuid import UUID

import typer

from sendy_cli import output
from sendy_cli.exits import Exit, fail
from sendy_cli.options import OPERATORS

app = typer.Typer()


@app.command(rich_help_panel=OPERATORS)
def events(
    account: Annotated[UUID | None, typer.Option(help="Only this account's.")] = None,
    job: Annotated[UUID | None, typer.Option(help="Only this job's.")] = None,
    types: Annotated[list[str] | None, typer.Option("--type", help="Such as job.bounced. May be repeated.")] = None,
    from_start: Annotated[bool, typer.Option("--from-start", help="Begin with the oldest that Kafka has.")] = False,
    count: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """Follow job events live, from Kafka at SENDY_KAFKA."""
    import asyncio
    from contextlib import aclosing

    from google.protobuf.json_format import MessageToDict

    from sendy_cli.topic import follow
    from sendy_common.events import EVENT_TYPES
    from sendy_common.settings import KafkaSettings, load

    wanted = {f"job.{name.removeprefix('job.')}" for name in types or []}
    if unknown := wanted.difference(EVENT_TYPES):
        fail(Exit.BAD_INPUT, f"There is no event type {min(unknown)}. The types are {', '.join(EVENT_TYPES)}.")
    settings = load(KafkaSettings)

    async def print_events() -> None:
        printed = 0
        async with aclosing(follow(settings, from_start=from_start)) as stream:
            async for event in stream:
                if (account and event.account_id != str(account)) or (job and event.job_id != str(job)):
                    continue
                if wanted and event.type not in wanted:
                    continue
                item = MessageToDict(event, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)
                if as_json:
                    output.print_json(item)
                else:
                    time, kind, *rest = (output.cell(item, n) for n in ("time", "type", "job_id", "recipient", "error"))
                    print("  ".join([time, f"{kind:17}", *rest]).rstrip(), flush=True)
                printed += 1
                if printed == count:
                    return

    asyncio.run(print_events())
