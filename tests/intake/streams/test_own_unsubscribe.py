"""Bulk mail never leaves without a way to unsubscribe that works."""

import pytest

from tests.support.account import job_ids_in, ok, unique_address

LINK, MAILBOX = "https://shop.example/out?ids=1,2", "mailto:out@shop.example"


@pytest.fixture
def arrived(account, provider):
    ok(account.api.post("/streams", json={"name": "news", "kind": "bulk"}))

    def send(header, by_smtp=False):
        to = unique_address()
        if by_smtp:
            job_ids_in(account.submit(account.message("Sendy-Stream: news", f"List-Unsubscribe: {header}"), [to]))
        else:
            account.send(to=to, stream="news", headers={"List-Unsubscribe": header})
        return provider.wait_for(to).message.get_all("List-Unsubscribe")

    return send


@pytest.mark.parametrize(("given", "mended"), [(LINK, f"<{LINK}>"), (f"{MAILBOX}, {LINK}", f"<{MAILBOX}>, <{LINK}>")])
def test_a_bare_link_gets_its_brackets(arrived, given, mended):
    assert [each.strip() for each in arrived(given)] == [mended]


@pytest.mark.parametrize(
    ("given", "by_smtp"), [("/out?u=1", False), ("</out>", False), ("<https:///out>", True), (LINK, True)]
)
def test_a_link_that_no_mail_program_could_use_gives_way_to_sendys(arrived, given, by_smtp):
    [header] = arrived(given, by_smtp)
    assert header.strip().startswith("<http") and "/unsubscribe/" in header
