"""A process that checks and renders templates. The kernel bounds its memory, and ends it if a task runs too long.

It reads a round of tasks from the socket on its standard input, and answers each in turn.
"""

import resource
import signal
import socket
import time
from contextlib import suppress

import msgspec

from sendy_intake.templates import dialect
from sendy_intake.templates.dialect import TemplateError
from sendy_intake.templates.tasks import LENGTH, Answer, Check, Render, Rendered, Task, cpu_seconds, framed

MAX_MEMORY_BYTES = 256 * 1024 * 1024
MAX_RENDERED_SIZE = 20 * 1024 * 1024
# A round ends early once it has had this much, so that other accounts get the worker.
ROUND_SECONDS = 0.05
ROUND_BYTES = 1024 * 1024

_ROUND = msgspec.msgpack.Decoder(list[Task])


def serve(line: socket.socket) -> None:
    incoming = line.makefile("rb")
    line.sendall(framed(Answer()))  # ready
    while length := incoming.read(LENGTH.size):
        tasks = _ROUND.decode(incoming.read(*LENGTH.unpack(length)))
        ends_at, size = time.monotonic() + ROUND_SECONDS, 0
        for task in tasks:
            # The signal has no handler, since one could not interrupt a long call into C.
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds(task))
            answer = answer_to(task)
            signal.setitimer(signal.ITIMER_PROF, 0)
            size += sum(email.size for email in answer.emails)
            answer.ends_round = task is tasks[-1] or size > ROUND_BYTES or time.monotonic() > ends_at
            line.sendall(framed(answer))
            if answer.ends_round:
                break


def answer_to(task: Task) -> Answer:
    try:
        if isinstance(task, Check):
            return Answer(variables=sorted({name for each in task.sources for name in dialect.check(*each)}))
        return Answer(_render(task))
    except TemplateError as error:
        return Answer(refusal=str(error))


def _render(task: Render) -> list[Rendered]:
    rendered, size = [], 0
    for email in task.emails:
        layers, variables = task.layers[email.layers], msgspec.json.decode(email.variables_json)
        if email.unsubscribe_url:
            variables["unsubscribe_url"] = email.unsubscribe_url
        try:
            subject = dialect.render(layers, "subject", variables) if email.wants_subject else ""
            html, text = dialect.render(layers, "html", variables), dialect.render(layers, "text", variables)
        except TemplateError as error:
            raise TemplateError(f"{email.where}{error}") from None
        rendered.append(Rendered(subject, html.encode(), text.encode()))
        size += rendered[-1].size
        if size > MAX_RENDERED_SIZE:
            raise TemplateError(f"The batch's templates render to over {MAX_RENDERED_SIZE // 2**20} MB. Split it.")
    return rendered


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    with suppress(ConnectionError):  # intake has gone
        serve(socket.socket(fileno=0))
