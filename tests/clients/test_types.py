"""What the OpenAPI document promises to typed clients. The TypeScript client's own tests compile against it."""

import json
from typing import get_args, get_type_hints

from sendy_client import models
from sendy_console.words.explanations import ERRORS
from tests.support.account import ok
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver


def test_every_error_code_that_the_console_explains_is_in_the_type():
    assert set(get_args(get_type_hints(models.JobError)["code"])) == set(ERRORS)


def test_real_posts_have_the_shapes_of_the_document(account):
    with Receiver() as receiver:
        ok(account.api.post("/webhooks", json={"url": receiver.url, "events": ["job.accepted", "credits.granted"]}))
        account.send_job()
        account.grant(1)
        eventually(lambda: len({post.headers["webhook-id"] for post in receiver.posts}) == 2)

    for post in (json.loads(each.body) for each in receiver.posts):
        hints = map(get_type_hints, get_args(models.WebhookEvent))
        [shape] = (each["data"] for each in hints if post["type"] in get_args(each["type"]))
        assert shape.__required_keys__ <= post["data"].keys() <= get_type_hints(shape).keys()
