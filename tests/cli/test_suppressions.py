"""Suppression lists, in and out through the `sendy` command."""

import csv
import io
import json

import pytest

from tests.support.command import Command


@pytest.fixture
def sendy(account):
    return Command.of(account)


def exported(sendy):
    return list(csv.DictReader(io.StringIO(sendy("suppressions", "export").stdout)))


def test_an_address_is_added_found_and_removed(sendy, account):
    address = "a/b?c#d%2e+e@example.org"
    sendy("suppressions", "add", address, "--reason=complaint")
    assert account.suppressed() == {address: "complaint"}
    assert sendy.json("suppressions", "show", address.upper())["reason"] == "complaint"
    assert address in sendy("suppressions", "list", "--search=b?c").stdout
    assert sendy.json("suppressions", "list", "--reason=manual") == []

    sendy("suppressions", "remove", address)
    sendy("suppressions", "show", address, exits=5)


def test_bad_rows_are_reported_by_line_and_the_rest_are_added(sendy, account):
    listed = (
        "\ufeffSuppressed contacts\r\n\r\nName;E-MAIL;Reason\r\n"
        "Ada;Ada@Example.org;Hard Bounce\r\nBob;bob at example.org;\r\nCy;;\r\n"
        "Jörg;j@münchen.example;moved away\r\nAda;ada@example.org;Spam\r\n"
    ).encode()

    result = sendy("suppressions", "import", "-", stdin=listed, exits=1)
    assert result.stdout == "2 added, 1 already listed, 2 rejected.\n"
    assert "Line 5: `address` is not an email address: 'bob at example.org'" in result.stderr
    assert account.suppressed() == {"ada@example.org": "complaint", "j@xn--mnchen-3ya.example": "manual"}
    again = sendy.json("suppressions", "import", "-", stdin=listed, exits=1)
    assert (again["added"], [row["line"] for row in again["rejected"]]) == (0, [5, 6])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252", "mac-roman"])
def test_the_usual_encodings_are_read_and_another_can_be_named(sendy, account, encoding):
    listed = "Email\tName\njörg@example.org\tJörg\n".encode(encoding)
    named = ["--encoding", encoding] if encoding == "mac-roman" else []
    sendy("suppressions", "import", "-", *named, "--reason=complaint", stdin=listed)
    assert account.suppressed() == {"jörg@example.org": "complaint"}


def test_an_export_holds_no_formula_and_imports_back_unchanged(sendy, stack, account, tmp_path):
    for local_part in ("=1+1", "+a", "-a", "'=a", "'a", '"a,b; c"', '"a <b>"', "a|b", "jörg"):
        sendy("suppressions", "add", "--reason=complaint", "--", f"{local_part}@example.org")
    assert not any(cell.startswith(("=", "+", "-", "@")) for row in exported(sendy) for cell in row.values())

    sendy("suppressions", "export", tmp_path / "list.csv")
    other = stack.new_account(credits=0, trusted=False)
    assert Command.of(other).json("suppressions", "import", tmp_path / "list.csv")["added"] == 9
    assert other.suppressed() == account.suppressed()


@pytest.mark.slow
def test_a_list_of_100_000_imports_and_exports_again(sendy):
    reasons = {"HardBounce": "hard_bounce", "SpamComplaint": "complaint"}
    rows = [(f"user{n}@host{n % 500}.example", "HardBounce" if n % 7 else "SpamComplaint") for n in range(100_000)]
    listed = "EmailAddress,SuppressionReason\n" + "".join(f"{address},{reason}\n" for address, reason in rows)

    result = sendy.json("suppressions", "import", "-", stdin=listed + "broken,HardBounce\n", exits=1)
    assert (result["added"], [row["line"] for row in result["rejected"]]) == (100_000, [100_002])
    out = [(row["address"], row["reason"]) for row in exported(sendy)]
    assert sorted(out) == sorted((address, reasons[reason]) for address, reason in rows)


SENDGRID = (
    "status,reason,email,created\n5.1.1,550 5.1.1 No such user,gone@example.org,1700000000\n"
    "4.2.2,452 4.2.2 Mailbox full,full@example.org,1700000000\n"
)


def test_a_soft_bounce_is_skipped_aloud_unless_it_is_asked_for(sendy, account):
    result = sendy("suppressions", "import", "-", stdin=SENDGRID)
    assert result.stdout == "1 added, 0 already listed, 0 rejected, 1 skipped as soft bounces.\n"
    assert "Line 3: full@example.org is a soft bounce" in result.stderr
    assert account.suppressed() == {"gone@example.org": "hard_bounce"}

    sendy("suppressions", "import", "-", "--include-soft", stdin=SENDGRID)
    assert account.suppressed() == {"gone@example.org": "hard_bounce", "full@example.org": "manual"}


def test_subscribers_are_skipped_aloud_and_a_complaint_wins_over_what_is_listed(sendy, account):
    sendy("suppressions", "add", "old@example.org")
    rows = [
        "ada@example.org,subscribed",
        "old@example.org,spam",
        "bob@example.org,complained",
        "bob@example.org,bounced",
    ]

    result = sendy("suppressions", "import", "-", stdin="\n".join(["email,status", *rows]))

    assert result.stdout == "1 added, 2 already listed, 0 rejected, 1 skipped as still subscribed.\n"
    assert "Line 2: ada@example.org is still subscribed" in result.stderr
    assert account.suppressed() == {"old@example.org": "complaint", "bob@example.org": "complaint"}


def test_a_dry_run_changes_nothing_and_foretells_the_import(sendy, account):
    sendy("suppressions", "add", "old@example.org")
    addresses = ["Old@example.org", "new@münchen.example", "NEW@xn--mnchen-3ya.example", "broken"]
    listed = json.dumps({"Suppressions": [{"EmailAddress": a, "SuppressionReason": "HardBounce"} for a in addresses]})

    shown = sendy("suppressions", "import", "-", "--dry-run", stdin=listed, exits=1)
    assert "new@xn--mnchen-3ya.example  hard_bounce\nDry run: 1 would be added, 2 already listed" in shown.stdout
    assert "Entry 4: " in shown.stderr
    foretold = sendy.json("suppressions", "import", "-", "--dry-run", stdin=listed, exits=1)
    assert account.suppressed() == {"old@example.org": "manual"}
    assert sendy.json("suppressions", "import", "-", stdin=listed, exits=1).items() <= foretold.items()
