"""Amazon SES, by SMTP or by its API. Its events come through SNS, which `feedback/` checks."""

import re

from sendy_dispatcher.kinds.base import MARK_KEY, Kind

JOB_TAG = "sendy_job_id"  # the tag of mail sent by the API

_SET_NAME = re.compile(r"[A-Za-z0-9_-]{0,64}")


class AmazonSes(Kind):
    name = "ses"
    hosts = r"email-smtp(-fips)?\.[a-z0-9-]+\.amazonaws\.com"
    # It refuses a second signature, and a return path that it has not verified.
    removed_headers = r"x-ses-[^\s:]*|dkim-signature|return-path"
    leave_unsigned = ("message-id", "date")
    eight_bit = False
    keeps_return_address = False
    account_trouble = re.compile(r"access denied: user|sending (is )?(paused|suspended)|configuration set", re.I)

    def __init__(self, configuration_set: str = "") -> None:
        if not _SET_NAME.fullmatch(configuration_set):
            raise ValueError("needs a `configuration_set` of at most 64 letters, digits, hyphens and underscores")
        self._configuration_set = configuration_set

    def _added_headers(self, mark: str) -> dict[str, str]:
        chosen = {"X-SES-CONFIGURATION-SET": self._configuration_set} if self._configuration_set else {}
        return {"X-SES-MESSAGE-TAGS": f"{MARK_KEY}={mark}", **chosen}
