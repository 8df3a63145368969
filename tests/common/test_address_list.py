"""Lists of addresses as people really have them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sendy_common.address_lists.entries import UnreadableList, is_address
from sendy_common.address_lists.reading import read_list

ADA, BOB = "ada@example.org", "bob@example.org"


def addresses(text, heading=None):
    found = read_list(text, heading)
    assert found.bad_rows == []
    return [entry.address for entry in found.entries]


@pytest.mark.parametrize(
    "text",
    [
        f"{ADA}\n{BOB}",
        f"\ufeffemail\r\n{ADA}\r\n\r\n{BOB}\r\n",
        f"email\r{ADA}\r{BOB}\r",
        f'sep=;\nName;E-Mail Address\n"Lovelace; Ada";{ADA}\n;;\nBob, Jr.;{BOB}\n',
        f"id\tEMAIL_ADDRESS\n1\t {ADA}\u00a0\n2\t{BOB}\n",
        f"id | Recipient\n1 | {ADA}\n2 | {BOB}\n",
        f"Bounces\nExported by admin@example.com, 2 rows\n\nemail,code\n{ADA},550\n{BOB},550\n",
        f"Emails,\n,\nName,Email\nAda,{ADA}\nBob,{BOB}\n",
        f"Address,From,Email\n1 High St,hi@example.com,{ADA}\n2 Low St,hi@example.com,{BOB}\n",
        f"Nom;Courriel\nAda;{ADA}\nBob;{BOB}\n",
        f'Lovelace, Ada <{ADA}>\n"Bob" <{BOB}>\n',
        f"email\nmailto:{ADA}\n<{BOB}>\n",
        f'email, error\n{ADA}, "550 No such user:\nsee, postmaster@example.org"\n{BOB}, ""\n',
        f"email,code\n{ADA},550\n\ufeffemail,code\n{BOB},550\n",
    ],
)
def test_every_layout_gives_the_same_addresses(text):
    assert addresses(text) == [ADA, BOB]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"address,reason\n{ADA},hard_bounce", "hard_bounce"),
        (f"EmailAddress,SuppressionReason\n{ADA},SpamComplaint", "complaint"),
        (f"EmailAddress,Reason\n{ADA},BOUNCE", "hard_bounce"),
        (f"recipient,type,source\n{ADA},transactional,Spam Complaint", "complaint"),
        (f"{ADA};unsubscribed", "manual"),
        (f"email,reason\n{ADA},550 looks like spam", None),
        (f"email,company\n{ADA},Bounce", None),
        (f"email,reason\n{ADA}", None),
    ],
)
def test_other_providers_reasons_are_understood_and_never_guessed(text, reason):
    assert [entry.reason for entry in read_list(text).entries] == [reason]


def test_lines_are_counted_as_an_editor_counts_them():
    found = read_list(f'Title\n\nemail,note\n{ADA},"two\nlines"\n,no address\n{BOB},\n')
    assert [entry.line for entry in found.entries] == [4, 7]
    assert found.bad_rows == [(6, "There is no address in column 1.")]
    assert found.title_lines == 1


@pytest.mark.parametrize(
    ("text", "line"), [(f"{ADA}\nc@example.org, d@example.org\n{BOB}", 2), (f"c@example.org\nemail\n{ADA}\n{BOB}", 1)]
)
def test_an_address_out_of_place_is_reported_and_not_dropped(text, line):
    found = read_list(text)
    assert [entry.address for entry in found.entries] == [ADA, BOB]
    assert [row.line for row in found.bad_rows] == [line]


def test_a_column_can_be_named():
    assert addresses(f"Sender,Blocked one\nhi@example.com,{ADA}\n", "blocked ONE") == [ADA]


def test_an_empty_export_is_an_empty_list():
    assert addresses("address,reason,job_id,created_at\r\n") == []


@pytest.mark.parametrize(
    ("text", "heading", "cause"),
    [
        ("", None, "No column holds addresses"),
        ("name,age\nAda,36\n", None, "No column holds addresses"),
        (f"a,b\n{ADA},{BOB}\n", None, "--column"),
        (f"email,Email\n{ADA},{BOB}\n", None, "twice"),
        (f"email\n{ADA}\n", "target", "'target'"),
        (f'email,note\n{ADA},"oops\n{BOB},fine\n', None, "Line 2 has a quote"),
        (f'email,note\n{ADA},"oops\n{BOB},"fine"\n', None, "Line 2 has a quote"),
        (ADA.encode("utf-16-le").decode(), None, "--encoding"),
    ],
)
def test_a_list_that_would_need_guessing_is_refused_with_the_cause(text, heading, cause):
    with pytest.raises(UnreadableList, match=cause):
        read_list(text, heading)


@pytest.mark.parametrize(
    "text",
    [
        f'email,name\n{ADA}, "Ada\n{BOB}, Bob',
        f'email,name\n{ADA}, "Ada\n{BOB}, "Bob"\n',
        f'email;name\r\n{ADA};  "Ada\r\n{BOB};Bob\r\n',
        f'name\temail\n"Ada\t{ADA}\nBob\t{BOB}\n',
    ],
)
def test_an_open_quote_is_an_error_and_loses_no_row(text):
    with pytest.raises(UnreadableList, match="Line 2 has a quote"):
        read_list(text)


def test_a_row_between_two_stray_quotes_is_reported():
    found = read_list(f'email,name\n{ADA},"Ada\n{BOB},Bob\nc@example.org,Cy 5\'11"\n')
    assert [row.line for row in found.bad_rows] == [3, 4]
    assert "line 2 opens" in found.bad_rows[0].message


def test_addresses_in_a_column_that_is_not_read_are_mentioned():
    assert read_list(f"email,name\n{ADA},{ADA}\nc@example.org,{BOB}\n").notes == [
        "Column 2 holds addresses too, as on line 3. They are not imported."
    ]


@settings(max_examples=300)
@given(
    st.lists(st.tuples(st.sampled_from(["", " "]), st.text('"Ab ,;', max_size=4)), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.booleans(),
    st.booleans(),
)
def test_whatever_stands_beside_an_address_its_line_is_taken_or_something_is_reported(rows, separator, headed, first):
    listed = [f"user{number}@example.org" for number in range(len(rows))]
    table = [("email", "name")] * headed + [(address, "".join(row)) for address, row in zip(listed, rows, strict=True)]
    try:
        found = read_list("\n".join(separator.join(cells if first else cells[::-1]) for cells in table))
    except UnreadableList:
        return
    taken = [entry.address for entry in found.entries]
    assert taken == listed or found.bad_rows or not all(map(is_address, taken))  # which the API then rejects


@pytest.mark.parametrize(
    ("status", "said", "reason"),
    [
        ("5.1.1", "550 5.1.1 The email account that you tried to reach does not exist", "hard_bounce"),
        ("5.1.1", "", "hard_bounce"),
        ("550", "No such mailbox", "hard_bounce"),
        ("550.0", "", "hard_bounce"),
        ("", "550 5.1.1 unknown", "hard_bounce"),
        ("05.01.2001", "550 5.1.1 unknown", "hard_bounce"),
        ("4.2.2", "452 4.2.2 Mailbox full", "soft_bounce"),
        ("4.2.2", "Bounce", "soft_bounce"),
        ("5.2.2", "", "soft_bounce"),
        ("5.7.1", "550 Not today", "soft_bounce"),
        ("552", "", "soft_bounce"),
        ("", "421 Try later", "soft_bounce"),
        ("Soft Bounce", "", "soft_bounce"),
        ("bounced", "Transient", "soft_bounce"),
        ("", "moved in 2024", None),
    ],
)
def test_a_bounce_is_judged_by_its_status(status, said, reason):
    found = read_list(f"status,reason,email,created\n{status},{said},{ADA},1700000000\n")
    assert (found.soft_bounces if reason == "soft_bounce" else found.entries) == [(2, ADA, reason)]
    assert len(found.entries + found.soft_bounces + found.bad_rows) == 1


@pytest.mark.parametrize("date", ["04.02.2002", "4/2/02", "2002-02-04", "2002-02-04 00:00:00"])
def test_a_status_that_a_spreadsheet_made_a_date_is_reported(date):
    [row] = read_list(f"status,email\n{date},{ADA}\n").bad_rows
    assert date in row.message


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        ({"SuppressedDestinationSummaries": [{"EmailAddress": ADA, "Reason": "BOUNCE"}]}, "hard_bounce"),
        ({"SuppressedDestinationSummaries": [{"EmailAddress": ADA, "Reason": "COMPLAINT"}]}, "complaint"),
        ([{"created": 1, "email": ADA, "reason": "550 5.1.1 unknown", "status": "5.1.1"}], "hard_bounce"),
        ([{"created": 1, "email": ADA, "ip": "192.0.2.1"}], "complaint"),
        ({"items": [{"address": ADA, "code": 550, "error": None}], "paging": {"next": "…"}}, "hard_bounce"),
        ({"items": [{"address": ADA, "tags": ["*"]}], "paging": {}}, None),
        ({"Suppressions": [{"EmailAddress": ADA, "SuppressionReason": "ManualSuppression"}]}, "manual"),
        ([ADA], None),
        ({"email": ADA, "tags": []}, None),
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_providers_json_is_read(document, reason, indent):
    found = read_list("\ufeff" + json.dumps(document, indent=indent))
    assert (found.entries, found.bad_rows, found.notes) == ([(1, ADA, reason)], [], [])


@pytest.mark.parametrize(
    "document",
    [
        {"result": {"page": {"items": [{"email": ADA}, {"email": BOB}]}}},
        {"data": [{"email": ADA}, {"email": BOB}], "errors": [], "links": [{"rel": "self"}], "fields": ["email"]},
        {"email": "exporter@example.com", "suppressions": [{"email": ADA}, {"email": BOB}]},
        {"data": [{"id": 1, "attributes": {"email": ADA}}, {"id": 2, "attributes": {"email": BOB}}]},
        [{"items": [{"address": ADA}]}, {"items": [{"address": BOB}]}],
        {"pages": [{"items": [ADA]}, {"items": [[BOB]]}], "warnings": ["slow"]},
    ],
)
def test_a_list_is_found_wherever_it_is_in_the_json(document):
    assert addresses(json.dumps(document)) == [ADA, BOB]


@pytest.mark.parametrize(
    "text",
    [
        f"email,status\n{ADA},subscribed\n{BOB},unsubscribed",
        f"Email;Subscription Status\n{ADA};Opted in\n{BOB};Unsubscribed",
        f"email,source,status\n{ADA},manual,Subscribed\n{BOB},import,cleaned",
        f"email,status,reason\n{ADA},active,\n{BOB},active,bounce",
        f"email,subscribed,bounced\n{ADA},yes,no\n{BOB},yes,yes",
        f"{ADA},subscribed\n{BOB},unsubscribed",
        json.dumps({"data": [{"email": ADA, "unsubscribed": False}, {"email": BOB, "unsubscribed": True}]}),
    ],
)
def test_someone_who_still_wants_mail_is_set_apart(text):
    assert (addresses(text), [entry.address for entry in read_list(text).subscribers]) == ([BOB], [ADA])


def test_pages_of_json_may_follow_each_other_and_a_missing_one_is_mentioned():
    first = json.dumps({"SuppressedDestinationSummaries": [{"EmailAddress": ADA}], "NextToken": "more"})
    last = json.dumps({"SuppressedDestinationSummaries": [{"EmailAddress": BOB}, {"Reason": "BOUNCE"}]})
    assert "next page" in read_list(first).notes[0]
    found = read_list(f"{first}\n{last}\n")
    assert [entry.address for entry in found.entries] == [ADA, BOB]
    assert ([row.line for row in found.bad_rows], found.notes) == ([3], [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f'[{{"email": "{ADA}"}}, {{"email": "bo', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        (f'{{"bounces": ["{ADA}"], "allowed": ["{BOB}"]}}', "'bounces', 'allowed'"),
        ('{"message": "Forbidden"}', "'message'"),
    ],
    ids=["cut short", "deep", "two lists", "no list"],
)
def test_json_that_is_not_one_whole_list_is_refused(text, cause):
    with pytest.raises(UnreadableList, match=cause):
        read_list(text)


def test_a_row_goes_to_its_own_stream_or_the_one_given_but_a_bounce_to_the_whole_account():
    rows = ["a@x.org,Unsubscribed, News ", "b@x.org,unsubscribe,", "c@x.org,HardBounce,news", "d@x.org,,"]
    listed = read_list("\n".join(["Email,Reason,Stream", *rows]))

    def entries(*defaults):
        return [(entry.reason, entry.stream) for entry in listed.new_entries(*defaults)]

    assert entries() == [("unsubscribe", "news"), ("manual", ""), ("hard_bounce", ""), ("manual", "")]
    assert entries("manual", "digest")[1:] == [("unsubscribe", "digest"), ("hard_bounce", ""), ("manual", "digest")]
