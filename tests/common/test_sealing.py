"""Secrets at rest, under a secret key that changes."""

import pytest
from pydantic import SecretStr

from sendy_common.runtime.settings import EXIT_BAD_SETTINGS, SecretKeySettings, load
from sendy_common.secrets.sealing import require_key_opens, sealer

OLD, NEW = SecretStr("old" * 8), SecretStr("new" * 8)
STORED = {"under-old": sealer(OLD).encrypt(b"one"), "under-new": sealer(NEW).encrypt(b"two" * 600)}


def test_a_key_that_is_dropped_before_resealing_is_refused_though_newer_secrets_open(capsys):
    require_key_opens(sealer(NEW, OLD), STORED, "secrets")
    with pytest.raises(SystemExit) as ending:
        require_key_opens(sealer(NEW), STORED, "secrets")
    message = capsys.readouterr().err
    assert (ending.value.code, "under-old" in message, "under-new" in message) == (EXIT_BAD_SETTINGS, True, False)


@pytest.mark.parametrize("damaged", [b"", b"junk", b"\xff", STORED["under-new"][:-9], STORED["under-new"][:-4]])
def test_a_damaged_secret_stops_no_service(damaged, capsys):
    require_key_opens(sealer(NEW), {"damaged": damaged}, "secrets")
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("listed", ["{0},{1}", " {0}, {1},", "{0}\n{1}\n", '["{0}", "{1}"]'])
def test_earlier_keys_are_read_as_people_list_them(listed, monkeypatch):
    keys = ["a" * 24, "1" * 24]
    monkeypatch.setattr("os.environ", {"SENDY_SECRET_KEY": "c" * 24, "SENDY_SECRET_KEY_OLD": listed.format(*keys)})
    assert [key.get_secret_value() for key in load(SecretKeySettings).secret_keys] == ["c" * 24, *keys]
