"""Whatever its bytes, work on a message takes memory in proportion to it."""

import tracemalloc
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sendy.intake.v1.emails_pb2 import SendEmailRequest
from sendy.intake.v1.internal_pb2 import MimeSubmission
from sendy_common.errors import SendyError
from sendy_common.mail.headers import read_head
from sendy_common.mail.slicing import SLICE_BYTES
from sendy_common.mail.transport import make_sendable
from sendy_dispatcher import dkim
from sendy_intake.submissions.compose import compose
from sendy_intake.submissions.from_smtp import draft_from_smtp
from sendy_intake.submissions.parsed_email import parse_email
from tests.support import costly

# Tracing is slow, so the messages are small, and what is held for one slice shows.
SIZE = 150_000
WORKING_BYTES = 32 * SLICE_BYTES
UNITS = st.lists(st.sampled_from([b"\r\n", b"\n", b"\r", b" ", b"\t", b".", b"\0", b"a", b"=", b"\xe9"]), min_size=1)


def peak_bytes(work, *arguments):
    tracemalloc.start()
    try:
        work(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def check_drafting(message):
    submission = MimeSubmission(recipients=["a@example.org"], content=message)
    # A header that must be rewritten is copied a dozen times, but one header block at a time, and that is bounded.
    allowed = 4 * len(message) + 8 * len(read_head(message).block) + WORKING_BYTES
    assert peak_bytes(draft_from_smtp, submission) <= allowed


@pytest.mark.slow
@pytest.mark.parametrize("shape", costly.SHAPES)
def test_drafting_a_costly_message(shape):
    check_drafting(costly.SHAPES[shape](SIZE))


def test_too_many_content_ids_are_refused():
    with pytest.raises(SendyError, match="10000 Content-IDs"):
        check_drafting(costly.SHAPES["content ids"](2 * SIZE))


@settings(max_examples=15)
@given(UNITS.map(b"".join), st.sampled_from([b"", costly.BASE64, costly.QUOTED_PRINTABLE, None]))
def test_drafting_a_repetitive_body_or_epilogue(unit, encoding):
    check_drafting((costly.epilogue(unit) if encoding is None else costly.body(unit, encoding))(10 * SIZE))


@settings(max_examples=15)
@given(UNITS.map(b"".join))
def test_signing_copies_no_body(unit):
    message = make_sendable(costly.body(unit, end=b"\r\n")(10 * SIZE))
    assert peak_bytes(dkim.Signable, message) <= 8 * SLICE_BYTES


def test_signing_thousands_of_headers():
    message = make_sendable(costly.SHAPES["cc lines"](SIZE // 4))
    assert peak_bytes(dkim.Signable, message) <= 6 * len(message)


@pytest.mark.parametrize("unit", ["\n", "\n\n\n\0", "\r", "=", " \r\n", "a  ", "é", "a" * 200 + "\U0001f600"])
def test_composing_a_repetitive_text(unit):
    text = unit * (10 * SIZE // len(unit.encode()))
    request = SendEmailRequest(**{"from": "a@example.com", "to": ["b@example.org"], "text": text})
    peak = peak_bytes(lambda: compose(parse_email(request), "0", "<1@example.com>", datetime.now(UTC)))
    assert peak <= 4 * 10 * SIZE + WORKING_BYTES
