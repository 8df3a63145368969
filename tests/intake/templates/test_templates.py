"""Keeping templates, and sending from them."""

import html
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from sendy.intake.v1.emails_pb2 import SendEmailRequest
from sendy.intake.v1.emails_pb2_grpc import EmailServiceStub
from tests.support import rpc
from tests.support.account import job_ids_in, ok, refused, unique_address
from tests.support.guides import send_as_in

HELLO = {"subject": "Hi {{ name }}", "html": "<p>{{ name }}</p>", "text": "Dear {{ name }}."}


def save(account, name="hello", **parts):
    return ok(account.api.post("/templates", json={"name": name, **(parts or HELLO)}))


def change(account, template="hello", **parts):
    return account.api.patch(f"/templates/{template}", json=parts)


def preview(account, template="hello", **request):
    return ok(account.api.post(f"/templates/{template}/preview", json={"variables": {"name": "Ada"}} | request))


def email(account, template="hello", *, variables=None, locale="", version=0, **fields):
    choice = {"id": template, "variables": variables or {"name": "Ada"}, "locale": locale, "version": version}
    return {"from": account.sender, "to": unique_address(), "template": choice, **fields}


def body_of(message, kind):
    return message.get_body([kind]).get_content().replace("\r\n", "\n").rstrip("\n")


def invalid(response):
    return refused(response, 400, "invalid_request")


def test_the_guides_commands_send_a_german_email(account, provider):
    message = provider.wait_for(send_as_in("templates.md", account)).message
    assert message["Subject"] == "Willkommen, Ada"
    assert body_of(message, "html") == "<p>Hallo Ada, Sie sind Mitglied 1234.</p>"


def test_variables_arrive_as_text_in_the_subject_and_both_bodies(account, provider):
    save(account)
    names = [
        "<script>alert('a & b')</script>",
        "{{ name }} {% raw %}",
        "Ada\r\nBcc: eve@example.org\n\n.\nBody",
        "=?utf-8?q?Ada=0D=0ABcc:_eve@example.org?=",
        "Zoë 😀",
    ]
    batch = [email(account, variables={"name": name}) for name in names]
    ok(account.post(batch, path="/emails/batch"), 202)

    for name, sent in zip(names, batch, strict=True):
        message, lines = provider.wait_for(sent["to"]).message, name.replace("\r\n", "\n")
        assert message["Subject"] == "Hi " + lines.replace("\n", " ") and "Bcc" not in message
        assert body_of(message, "plain") == f"Dear {lines}."
        inside = body_of(message, "html").removeprefix("<p>").removesuffix("</p>")
        assert "<" not in inside and html.unescape(inside) == lines


def test_a_retry_is_a_replay_after_the_template_was_edited_and_after_it_was_deleted(account):
    save(account)
    request = email(account)
    first = ok(account.post(request, "k"), 202)

    ok(change(account, subject="Changed {{ other }}"))
    after_edit = ok(account.post(request, "k"), 202)
    ok(account.api.delete("/templates/hello"))
    after_deletion = ok(account.post(request, "k"), 202)

    for replay in (after_edit, after_deletion):
        assert (replay["id"], replay["subject"], replay["replayed"]) == (first["id"], "Hi Ada", True)
    for other in ({"variables": {"name": "Bob"}}, {"locale": "de"}, {"version": 1}, {"id": "other"}):
        refused(account.post(request | {"template": request["template"] | other}, "k"), 409, "idempotency_conflict")
    assert "no `template` named `hello`" in invalid(account.post(request))
    account.wait_for_credits(99)


def test_emails_jobs_and_events_name_the_template_and_version_that_were_used(account):
    template_id = save(account, "Hello")["id"]
    ok(change(account, subject="Second"))
    batch = [email(account, template_id), email(account, version=1), account.email()]
    sent = ok(account.post(batch, path="/emails/batch"), 202)["data"]
    ok(account.api.delete("/templates/hello"))

    for made, expected in zip(sent, [("Hello", 2), ("Hello", 1), ("", 0)], strict=True):
        [job] = made["jobs"]
        views = [made, job, ok(account.api.get(f"/emails/{made['id']}")), ok(account.api.get(f"/jobs/{job['id']}"))]
        assert {(view["template"], view["template_version"]) for view in views} == {expected}
    events = account.stack.kafka_events(sent[0]["jobs"][0]["id"], 3)
    assert {(event.template, event.template_version) for event in events} == {("Hello", 2)}


def test_a_failure_to_render_uses_no_key_and_no_credit(account):
    save(account)
    batch = [account.email(), email(account), email(account, variables={"nmae": "Ada"})]

    message = invalid(account.post(batch, "k", "/emails/batch"))
    assert message.startswith("emails[2]: ") and "`name` is missing" in message
    assert account.jobs() == [] and account.credits() == {"available": 100, "reserved": 0}

    batch[2] = email(account, subject="My own {subject}")
    sent = ok(account.post(batch, "k", "/emails/batch"), 202)["data"]
    assert [each["subject"] for each in sent] == ["Hello", "Hi Ada", "My own {subject}"]


def test_duplicates_that_arrive_together_make_one_email(account):
    save(account)
    request = email(account)
    with ThreadPoolExecutor(5) as pool:
        assert len(set(pool.map(lambda _: ok(account.post(request, "k"), 202)["id"], range(5)))) == 1


def test_grpc_prints_whole_numbers_and_shares_keys_with_http(account, provider):
    save(account, text="{{ n }} {{ price }} {{ list | join: ',' }}")
    request = email(account, variables={"n": 1234, "price": 2.5, "list": [1, 2]})
    typed = SendEmailRequest(**request | {"to": [request["to"]], "template": {"struct_value": request["template"]}})
    with rpc.channel(account.stack.port("api")) as channel:
        send, metadata = EmailServiceStub(channel).SendEmail, [*rpc.bearer(account.key), ("idempotency-key", "k")]
        sent = send(typed, metadata=metadata)
        typed.template.struct_value["variables"]["n"] = float("nan")
        with pytest.raises(grpc.RpcError) as failure:
            send(typed, metadata=metadata)

    assert rpc.reason_of(failure.value) == "invalid_request"
    assert body_of(provider.wait_for(request["to"]).message, "plain") == "1234 2.5 1,2"
    assert ok(account.post(request, "k"), 202)["id"] == sent.id


def test_each_change_makes_a_version_that_the_next_send_uses(account):
    made = save(account)

    def subject(**choice):
        return ok(account.post(email(account, **choice)), 202)["subject"]

    assert subject() == "Hi Ada"
    assert ok(change(account, subject="Hello {{ name }}", version=1))["version"] == 2
    assert (subject(), subject(version=1), subject(template=made["id"])) == ("Hello Ada", "Hi Ada", "Hello Ada")
    assert ok(change(account, "HELLO", subject="\ufeffHello {{ name }}\r\n"))["version"] == 2
    refused(change(account, subject="Stale", version=1), 409, "already_exists")
    assert "line 2" in invalid(change(account, locales={"de": {"html": "a\n{% if %}"}}))
    assert "version 3" in invalid(account.post(email(account, version=3)))

    first = ok(account.api.get("/templates/hello/versions", params={"limit": 1}))
    rest = ok(account.api.get("/templates/hello/versions", params={"cursor": first["next_cursor"]}))
    assert (first["data"][0]["version"], rest["data"], rest["next_cursor"]) == (2, [made], "")
    assert ok(account.api.get("/templates/hello", params={"version": 1})) == made


def test_an_update_changes_only_what_it_names(account):
    save(account, **HELLO, locales={"de": {"subject": "Hallo", "text": "Tag"}, "fr": {"subject": "Salut"}})
    changed = ok(change(account, html="", locales={"de": {"text": ""}, "fr": None, "it": {"subject": "Ciao"}}))

    assert (changed["html"], changed["text"]) == ("", HELLO["text"])
    assert changed["locales"] == {"de": {"subject": "Hallo"}, "it": {"subject": "Ciao"}}
    assert "`html` or `text`" in invalid(change(account, text=""))
    assert "empty" in invalid(change(account))


def test_a_layout_wraps_its_templates_and_cannot_be_broken(account):
    save(
        account, "base", html="<div>{{ content }}{{ shop.name }}</div>", locales={"de": {"html": "<i>{{content}}</i>"}}
    )
    save(account, **HELLO, layout="base")
    variables = {"name": "<A>", "shop": {"name": "S"}}

    assert preview(account, variables=variables) == {
        "subject": "Hi <A>",
        "html": "<div><p>&lt;A&gt;</p>S</div>",
        "text": "Dear <A>.",
    }
    assert ok(account.api.get("/templates/hello/variables"))["data"] == ["name", "shop.name"]
    assert "layout of `hello`" in invalid(account.api.delete("/templates/base"))
    assert "{{ content }}" in invalid(change(account, "base", html="<div></div>"))
    assert "cycle" in invalid(change(account, "base", layout="hello"))
    assert "no such template" in invalid(change(account, layout="nope"))

    ok(change(account, "base", name="frame"))
    assert preview(account, locale="de_CH")["html"] == "<i><p>Ada</p></i>"
    ok(change(account, layout=""))
    ok(account.api.delete("/templates/frame"))
    assert "does not exist" in invalid(account.post(email(account, version=1)))


def test_a_preview_can_try_a_change_without_saving_it(account):
    made = save(account)

    assert preview(account, text="{{ name }}: {{ unsubscribe_url }}")["text"].startswith("Ada: https://")
    assert preview(account, variables=[], subject="", html="", text="Plain")["text"] == "Plain"
    assert "line 2" in invalid(account.api.post("/templates/hello/preview", json={"subject": "", "html": "\n{% if %}"}))
    assert ok(account.api.get("/templates"))["data"] == [made]


def test_templates_belong_to_their_account(account, stack):
    made, other = save(account), stack.new_account()

    refused(account.api.post("/templates", json={"name": "HELLO", "text": "a"}), 409, "already_exists")
    for name in ("hello", made["id"]):
        refused(other.api.get(f"/templates/{name}"), 404, "not_found")
        refused(change(other, name, text="Mine"), 404, "not_found")
        refused(other.api.delete(f"/templates/{name}"), 404, "not_found")
        invalid(other.post(email(other, name)))
        invalid(other.api.post("/templates", json={"name": "mine", "text": "a", "layout": name}))


def test_a_bad_choice_is_named(account):
    save(account, text="{% if name %}a{% endif %}")

    for choice, named in [
        ({}, "`template.id`"),
        (5, "`template` must be an object"),
        ({"id": "hello", "variables": "name"}, "`template.variables`"),
        ({"id": "hello", "version": -1}, "`template.version`"),
        ({"id": "hello", "locale": "../de"}, "`template.locale`"),
        ({"id": "hello"}, "empty body"),
    ]:
        assert named in invalid(account.post(email(account) | {"template": choice}))
    assert "takes the place" in invalid(account.post(email(account, html="<p>")))
    misspelt = email(account) | {"template": {"id": "hello", "variables": {"name": "a"}, "local": "de"}}
    assert "`template.local` is not a field. Did you mean `locale`?" in refused(
        account.post(misspelt), 400, "invalid_request"
    )


def test_a_template_that_runs_away_is_refused_and_counted(account, stack):
    save(account, text="{% assign n = 3 %}{% for i in (1..40) %}{% assign n = n | times: n %}{% endfor %}")
    before = stack.count("intake", "sendy_template_tasks_total", result="runaway")

    assert "takes over 1 s" in invalid(account.post(email(account)))
    assert stack.count("intake", "sendy_template_tasks_total", result="runaway") == before + 1
    assert account.jobs() == []


def test_unsubscribe_url_is_the_link_in_that_recipients_header(account, provider):
    ok(account.api.post("/streams", json={"name": "digest", "kind": "bulk"}))
    save(account, text="{{ unsubscribe_url }}")
    batch = [account.email(to=[unique_address(), unique_address()]), *(email(account, stream="digest") for _ in "ab")]
    ok(account.post(batch, path="/emails/batch"), 202)

    for sent in batch[1:]:
        message = provider.wait_for(sent["to"]).message
        assert message["List-Unsubscribe"].strip() == f"<{body_of(message, 'plain')}>"
    for without_link in (email(account), email(account, stream="digest", cc=unique_address())):
        assert "bulk email with one recipient" in invalid(account.post(without_link))


def test_a_send_names_its_stream_by_http_and_by_smtp(account, provider):
    ok(account.api.post("/streams", json={"name": "alerts"}))
    request, to = account.email(), unique_address()

    assert ok(account.post(request, "k"), 202)["stream"] == "default"
    assert ok(account.post(request | {"stream": "Default"}, "k"), 202)["replayed"]
    refused(account.post(request | {"stream": "alerts"}, "k"), 409, "idempotency_conflict")
    assert "`stream`" in invalid(account.post(request | {"stream": "no name"}))

    [job_id] = job_ids_in(account.submit(account.message("sendy-stream:\r\n Alerts"), [to]))
    assert "Sendy-Stream" not in provider.wait_for(to).message
    [listed] = ok(account.api.get("/emails", params={"stream": "alerts"}))["data"]
    assert listed["jobs"][0]["id"] == job_id
    assert account.submit(account.message("Sendy-Stream: alerts", "Sendy-Stream: default"), [to])[0] == 554


def test_a_key_from_when_stream_was_ignored_still_replays(account, stack):
    request = account.email()
    first = ok(account.post(request, "k"), 202)
    stack.sql("intake", "UPDATE emails SET to_count = NULL WHERE id = $1", first["id"])  # as the first release left it

    for stream in ("alerts", "no name"):
        assert ok(account.post(request | {"stream": stream}, "k"), 202)["id"] == first["id"]


def test_preview_variables_may_spell_out_a_nul_but_not_hold_one(account):
    spelled = {"path": r"C:\u0000"}
    save(account)
    ok(change(account, preview_variables=spelled))
    assert ok(account.api.get("/templates/hello"))["preview_variables"] == spelled
    assert "U+0000" in invalid(change(account, preview_variables={"path": "C:\\\0"}))
