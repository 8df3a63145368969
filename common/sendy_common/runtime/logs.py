"""JSON logs on standard output, one object a line. No secret or message body belongs in one."""

import logging
import sys
from contextvars import ContextVar

import structlog
from structlog.typing import EventDict, FilteringBoundLogger, Processor

request_id: ContextVar[str] = ContextVar("request_id", default="")
log: FilteringBoundLogger = structlog.get_logger()


def configure(service: str, level: str) -> None:
    def add_origin(_logger: object, _method: str, event: EventDict) -> EventDict:
        event["service"] = service
        if current := request_id.get():
            event.setdefault("request_id", current)
        return event

    steps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        add_origin,
        structlog.processors.format_exc_info,
    ]
    render = structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*steps, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(),
        cache_logger_on_first_use=True,
    )
    libraries = logging.StreamHandler(sys.stdout)
    libraries.setFormatter(structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=steps))
    # Never lower, whatever our own level: at DEBUG, libraries print message bodies and credentials.
    logging.basicConfig(level=logging.WARNING, handlers=[libraries])
    logging.getLogger("mail.log").setLevel(logging.ERROR)
    # It logs every reconnection. Our loops log the outage itself.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
