"""Listing and rescheduling emails with the `sendy` command."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.command import Command

TOMORROW = datetime.now(UTC).replace(microsecond=0, tzinfo=None) + timedelta(days=1)


def test_emails_are_listed_newest_first(account):
    sendy = Command.of(account)
    first, second = account.send(to=["a@example.org", "b@example.org"]), account.send()

    assert [email["id"] for email in sendy.json("emails")] == [second["id"], first["id"]]
    assert len(sendy.json("emails", "--limit=1")) == 1
    assert "  a@example.org, b@example.org  " in sendy("emails").stdout


def test_an_email_is_rescheduled_until_it_is_too_late(account):
    sendy, later = Command.of(account), (TOMORROW + timedelta(hours=1)).isoformat()
    email = account.send(scheduled_at=f"{TOMORROW.isoformat()}Z")

    assert sendy.json("reschedule", email["id"], "--scheduled-at", later)["scheduled_at"] == f"{later}Z"
    sent = account.send()
    account.wait(sent["jobs"][0]["id"])
    assert "too late for 1 of 1" in sendy("reschedule", sent["id"], "--scheduled-at", later, exits=1).stderr


@pytest.mark.parametrize("option", ["--attach", "--inline"])
def test_an_empty_file_is_named(account, tmp_path, option):
    (tmp_path / "report.pdf").touch()
    send = ("send", "--from", account.sender, "--to=a@example.org", "--subject=Hi", "--text=Hi")

    assert "report.pdf is empty" in Command.of(account)(*send, option, tmp_path / "report.pdf", exits=2).stderr
    assert account.jobs() == []
