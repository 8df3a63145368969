"""Finding jobs, and forgetting them."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.account import job_ids_in, ok, refused, unique_address
from tests.support.provider import Step


def test_a_list_is_paged_newest_first(account):
    made = [account.send_job() for _ in range(5)]

    pages, cursor = [], ""
    for _ in range(3):
        page = ok(account.api.get("/jobs", params={"limit": 2, "cursor": cursor}))
        pages.append([job["id"] for job in page["data"]])
        cursor = page["next_cursor"]
    assert (pages, cursor) == ([made[:2:-1], made[2:0:-1], made[:1]], "")


def test_each_filter_finds_its_jobs(stack, account):
    first = account.send(key="first", to="Ada+x@münchen.example", tags=[{"name": "kind", "value": "a:b"}])
    accepted = account.wait(first["jobs"][0]["id"])
    failed = account.wait(account.send_job(to="reject@simulator.test"), "failed")
    [tagged] = job_ids_in(account.submit(account.message("Sendy-Tag: kind=smtp"), ["bounce@simulator.test"]))
    bounced = account.wait(tagged, delivery_status="bounced")

    assert account.jobs(status="failed") == [failed]
    assert account.jobs(delivery_status="bounced") == account.jobs(tag="kind:smtp") == [bounced]
    assert account.jobs(recipient="ADA+X@xn--mnchen-3ya.example") == account.jobs(tag="kind:a:b") == [accepted]
    assert account.jobs(idempotency_key="first") == account.jobs(message_id=first["message_id"][1:-1]) == [accepted]
    assert account.jobs(created_after=accepted["created_at"], created_before=bounced["created_at"]) == [failed]
    assert account.jobs(status="accepted", tag="kind:other") == []
    assert ok(stack.admin.get("/jobs", params={"message_id": first["message_id"]}))["data"] == [accepted]


def test_an_erased_address_leaves_no_trace_in_its_jobs_but_its_key_still_matches(stack, account, provider):
    to = unique_address("secret")
    provider.script(to, Step(data=f"554 5.6.0 <{to}> refused"))
    body = account.email(to=to, subject="secret", text="secret", tags=[{"name": "secret", "value": "x"}])
    email = ok(account.post(body, "secret-key"), 202)
    job_id = account.wait(email["jobs"][0]["id"], "failed")["id"]

    assert ok(account.api.post("/erasures", json={"address": to.upper()})) == {"jobs": 1, "warnings": []}
    assert "secret" not in str([account.job(job_id), account.timeline(job_id)])
    assert not stack.sql("intake", "SELECT FROM bodies WHERE email_id = $1", email["id"])
    assert ok(account.post(body, "secret-key"), 202)["jobs"][0]["id"] == job_id


def test_erasure_also_forgets_which_tags_an_email_had(stack, account):
    to = unique_address()
    email = account.send(to=to, tags=[{"name": "user", "value": "7"}])
    indexed = "SELECT 1 FROM email_tags WHERE email_id = $1"
    assert stack.sql("intake", indexed, email["id"])
    ok(account.api.post("/erasures", json={"address": to}))
    assert not stack.sql("intake", indexed, email["id"])


@pytest.mark.parametrize("member", ["account", "acount_id", "adress"])
def test_an_erasure_that_may_mean_less_than_it_would_do_erases_nothing(stack, account, member):
    to = unique_address()
    job_id = account.send_job(to=to)
    assert member in refused(
        stack.admin.post("/erasures", json={"address": to, member: account.id}), 400, "invalid_request"
    )
    assert account.job(job_id)["recipient"] == to


def pages_of(account, path, **query):
    cursor = ""
    while True:
        response = account.api.get(path, params=query | {"cursor": cursor})
        yield ok(response)["data"], len(response.content)
        if not (cursor := response.json()["next_cursor"]):
            return


def test_a_page_of_large_jobs_or_emails_ends_early_and_the_next_one_goes_on(stack):
    account = stack.new_account(credits=200)
    tags = [{"name": f"t{n}", "value": "請" * 250} for n in range(28)]
    later = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    emails = [account.send(to=[unique_address() for _ in range(40)], tags=tags, scheduled_at=later) for _ in range(3)]

    for path, made in (("/jobs", [job for email in emails for job in email["jobs"]]), ("/emails", emails)):
        pages, sizes = zip(*pages_of(account, path, limit=1000), strict=True)
        assert [item["id"] for page in pages for item in page] == [item["id"] for item in reversed(made)]
        assert len(pages) == 2
        assert max(sizes) < 2.5 * 2**20
