"""What runs in a worker process. The kernel bounds its memory, and ends it if a task runs too long."""

import gc
import multiprocessing
import os
import resource
import signal
import sys
import threading
import time

from sendy_common.fields import locales
from sendy_intake.templates import dialect, samples
from sendy_intake.templates.dialect import TemplateError
from sendy_intake.templates.tasks import Answer, Check, Filling, Layer, Render, Rendered, Task, cpu_seconds

MAX_MEMORY_BYTES = 256 * 1024 * 1024
MAX_RENDERED_SIZE = 20 * 1024 * 1024
# A round ends early once it has had this much, so that other accounts get the worker.
ROUND_SECONDS = 0.05
ROUND_BYTES = 1024 * 1024
# A worker that keeps more objects than this between rounds is replaced, so that what earlier accounts left in its
# caches takes no memory from the next.
MAX_KEPT_OBJECTS = 900_000
FULL = 75  # its exit code then


def confine() -> None:
    os.environ.clear()  # it needs none of Sendy's secrets
    os.environ["TZ"] = "UTC"
    time.tzset()
    os.setsid()  # so that it outlasts Ctrl-C until intake has finished
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    threading.Thread(target=_end_with_intake, daemon=True).start()


def _end_with_intake() -> None:
    if intake := multiprocessing.parent_process():
        intake.join()
        os._exit(0)


def _leave_if_full() -> None:
    if sys.getallocatedblocks() > MAX_KEPT_OBJECTS:
        gc.collect()
        if sys.getallocatedblocks() > 0.9 * MAX_KEPT_OBJECTS:
            os._exit(FULL)


def run_round(tasks: list[Task]) -> list[Answer]:
    """Answers the first task, and as many more as fit in a round."""
    _leave_if_full()
    answers, ends_at, size = [], time.monotonic() + ROUND_SECONDS, 0
    for task in tasks:
        for layers in task.layers if isinstance(task, Render) else ():
            locales.formats(layers[0].locale).days  # noqa: B018 - loads its data, which is not the template's time
        # The signal has no handler, since one could not interrupt a long call into C.
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds(task))
        answers.append(answer_to(task))
        signal.setitimer(signal.ITIMER_PROF, 0)
        size += sum(email.size for email in answers[-1].emails)
        if size > ROUND_BYTES or time.monotonic() > ends_at:
            break
    return answers


def answer_to(task: Task) -> Answer:
    try:
        if isinstance(task, Check):
            return _check(task)
        return Answer(_render(task))
    except TemplateError as error:
        return Answer(refusal=str(error), field=error.field)


def _check(task: Check) -> Answer:
    answer = Answer(variables=sorted({name for each in task.sources for name in dialect.check(*each)}))
    if task.wants_uses:
        answer.uses = sorted({use for _, source in task.sources for use in samples.uses_of(source)})
    return answer


def _render(task: Render) -> list[Rendered]:
    rendered, size = [], 0
    for email in task.emails:
        rendered.append(_fill(task.layers[email.layers], email))
        size += rendered[-1].size
        if size > MAX_RENDERED_SIZE:
            raise TemplateError(f"The batch's templates render to over {MAX_RENDERED_SIZE // 2**20} MB. Split it.")
    return rendered


def _fill(layers: list[Layer], email: Filling) -> Rendered:
    try:
        variables = dialect.read_variables(email.variables_json)
        if email.unsubscribe_url:
            variables["unsubscribe_url"] = email.unsubscribe_url
        subject = dialect.render(layers, "subject", variables) if email.wants_subject else ""
        html, text = dialect.render(layers, "html", variables), dialect.render(layers, "text", variables)
    except TemplateError as error:
        return Rendered("", b"", b"", refusal=str(error))
    return Rendered(subject, html.encode(), text.encode(), layers[0].name, layers[0].version)
