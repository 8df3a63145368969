"""`sendy events`."""

from enum import StrEnum
from typing import Annotated
from uuid import UUID

import typer

from sendy_cli import output
from sendy_cli.exits import Exit, fail
from sendy_cli.options import OPERATORS
from sendy_cli.output import Item

app = typer.Typer()


class Topics(StrEnum):
    JOBS = "jobs"
    ACCOUNTS = "accounts"
    ALL = "all"


@app.command(rich_help_panel=OPERATORS)
def events(
    account: Annotated[UUID | None, typer.Option(help="Only this account's.")] = None,
    job: Annotated[UUID | None, typer.Option(help="Only this job's.")] = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", help="Such as job.bounced or credits.low. May be repeated.")
    ] = None,
    from_start: Annotated[bool, typer.Option("--from-start", help="Begin with the oldest that Kafka has.")] = False,
    count: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
    topic: Annotated[
        Topics | None, typer.Option(help="Whose events. Without it: those of --type, or else jobs'.")
    ] = None,
) -> None:
    """Follow job or account events live, from Kafka at SENDY_KAFKA."""
    import asyncio
    from contextlib import aclosing

    from google.protobuf.json_format import MessageToDict

    from sendy.events.v1.events_pb2 import AccountEvent
    from sendy_cli.operator.topic import follow
    from sendy_common.events.topics import ACCOUNT_EVENTS, ACCOUNT_TOPIC_TYPES, EVENT_TYPES, JOB_EVENTS
    from sendy_common.runtime.settings import KafkaSettings, load

    wanted = {name if "." in name else f"job.{name}" for name in types or []}
    if topic is None:
        topic = Topics.ALL if wanted else Topics.JOBS
    offered = {} if topic is Topics.ACCOUNTS else dict.fromkeys(EVENT_TYPES, JOB_EVENTS)
    offered |= {} if topic is Topics.JOBS else dict.fromkeys(ACCOUNT_TOPIC_TYPES, ACCOUNT_EVENTS)
    if unknown := wanted.difference(offered):
        fail(Exit.BAD_INPUT, f"There is no event type {min(unknown)} here. The types are {', '.join(offered)}.")
    topics = list(dict.fromkeys(offered[name] for name in sorted(wanted or offered)))
    settings = load(KafkaSettings)

    async def print_events() -> None:
        printed = 0
        async with aclosing(follow(settings, from_start=from_start, topics=topics)) as stream:
            async for event in stream:
                if (account and event.account_id != str(account)) or (wanted and event.type not in wanted):
                    continue
                if job and str(job) not in (event.job_ids if isinstance(event, AccountEvent) else [event.job_id]):
                    continue
                item = MessageToDict(event, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)
                if as_json:
                    output.print_json(item)
                else:
                    print(_line(item), flush=True)
                printed += 1
                if printed == count:
                    return

    asyncio.run(print_events())


def _line(item: Item) -> str:
    if "job_id" in item:
        rest = [output.cell(item, name) for name in ("job_id", "recipient", "error")]
    else:
        facts = {name: output.cell(item, name) for name in item if name not in ("id", "time", "type", "account_id")}
        rest = [output.cell(item, "account_id"), *(f"{name}={text}" for name, text in facts.items() if text)]
    return "  ".join([output.cell(item, "time"), f"{output.cell(item, 'type'):17}", *rest]).rstrip()
