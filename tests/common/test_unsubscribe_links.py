from pydantic import SecretStr

from sendy_common.secrets.unsubscribe_links import UnsubscribeLinks

JOB = "019b5a3c-7e00-7000-8000-0123456789ab"
LINKS = UnsubscribeLinks(SecretStr("k" * 32), "https://mail.example.com/")


def test_a_link_names_its_job():
    base, _, token = LINKS.link(JOB).rpartition("/")
    assert base == "https://mail.example.com/unsubscribe"
    assert LINKS.job_of(token) == JOB


def test_a_token_that_was_altered_names_no_job():
    token = LINKS.token(JOB)
    changed = [token[:at] + ("1" if token[at] == "0" else "0") + token[at + 1 :] for at in range(len(token))]
    foreign = UnsubscribeLinks(SecretStr("x" * 32)).token(JOB)
    for altered in (*changed, foreign, token[:-1], token + "0", token + "\n", "é" * 64, ""):
        assert LINKS.job_of(altered) is None


def test_tokens_in_mail_that_has_left_keep_their_meaning():
    assert LINKS.job_of("019b5a3c7e00700080000123456789abb5e93c7428afffdc32097c829a03bcee") == JOB


def test_a_link_made_under_an_earlier_key_works_while_that_key_is_listed():
    new_key = SecretStr("n" * 32)
    rotated = UnsubscribeLinks(new_key, old_keys=[SecretStr("x" * 32), SecretStr("k" * 32)])
    assert rotated.job_of(LINKS.token(JOB)) == JOB
    assert rotated.token(JOB) == UnsubscribeLinks(new_key).token(JOB) != LINKS.token(JOB)
