"""Lists of addresses as people really have them."""

import pytest

from sendy_cli.address_list import UnreadableList, read_list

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
