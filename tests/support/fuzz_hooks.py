"""Loaded by Schemathesis. Steers its requests at the test's own things, and away from other tests'.

FUZZ_PLAN holds `started` (an id made just before the run), `domain`, and `ids` by collection.
"""

import itertools
import json
import os
import re

import schemathesis

from sendy_common.fields import LOWEST_ID, is_id, new_id

PLAN = json.loads(os.environ["FUZZ_PLAN"])
OWN_NAMES = ".fuzz.example"
_MENDED = itertools.count()


def own_id(value, collection, method):
    """What the run itself made is fair game. Any other id becomes one of the plan's, which it cannot delete."""
    if not isinstance(value, str) or not is_id(value) or PLAN["started"] < value.lower() < new_id():
        return value
    return LOWEST_ID if method == "DELETE" else PLAN["ids"].get(collection, LOWEST_ID)


def confine(members, name):
    if isinstance(members.get(name), str):
        members[name] += "" if members[name].endswith(OWN_NAMES) else OWN_NAMES


@schemathesis.hook
def before_call(context, case, kwargs):
    path, parameters = case.operation.path, case.path_parameters or {}
    for collection, name in re.findall(r"([\w-]+)/\{(\w+)\}", path):
        if name in parameters:
            # An empty id, taken from some reply, would make this the list's route and be judged as the item's.
            given = LOWEST_ID if parameters[name] == "" else parameters[name]
            parameters[name] = own_id(given, collection, case.method.upper())
            # A random name finds nothing, so every other call gets one that exists.
            if collection in ("streams", "templates") and case.method.upper() != "DELETE" and len(repr(given)) % 2:
                parameters[name] = PLAN["ids"][collection]
    confine(parameters, "name")
    for body in case.body if isinstance(case.body, list) else [case.body]:
        if not isinstance(body, dict):
            continue
        if "account_id" in body:
            body["account_id"] = own_id(body["account_id"], "accounts", "POST")
        if body.get("all_accounts"):
            body["all_accounts"] = False
        if "/admin/" in path:
            confine(body, "address")
            confine(body, "name")
        # Hardly any random email is sendable, so mend every other one and let ever more of its odd parts go deep.
        if path.startswith("/v1/emails") and len(repr(body)) % 2:
            body |= {"from": f"hi@{PLAN['domain']}", "to": f"to@to{OWN_NAMES}", "text": body.get("text") or "Hello"}
            dropped = ["cc", "bcc", "reply_to", "template", "stream", "scheduled_at", "expires_at"]
            for name in dropped + ["subject", "headers", "attachments", "tags"][next(_MENDED) % 5 :]:
                body.pop(name, None)
            case.headers["Idempotency-Key"] = new_id()
