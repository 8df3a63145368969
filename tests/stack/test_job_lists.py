"""Finding jobs, and forgetting them."""

from tests.support.account import job_ids_in, ok, unique_address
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
    provider.script(to, Step(data=f"554 5.7.1 <{to}> refused"))
    body = account.email(to=to, subject="secret", text="secret", tags=[{"name": "secret", "value": "x"}])
    email = ok(account.post(body, "secret-key"), 202)
    job_id = account.wait(email["jobs"][0]["id"], "failed")["id"]

    assert ok(stack.admin.post("/erasures", json={"address": to.upper()})) == {"jobs": 1}
    assert "secret" not in str([account.job(job_id), account.timeline(job_id)])
    assert not stack.sql("intake", "SELECT FROM bodies WHERE email_id = $1", email["id"])
    assert ok(account.post(body, "secret-key"), 202)["jobs"][0]["id"] == job_id
