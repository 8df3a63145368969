"""An account's webhook endpoints and their deliveries."""

from google.protobuf.struct_pb2 import ListValue, Value
from starlette.responses import Response

from sendy.webhooks.v1 import webhooks_pb2 as pb
from sendy_common.errors import SendyError
from sendy_common.events.topics import ACCOUNT_EVENT_TYPES, EVENT_TYPES
from sendy_common.rpc import api
from sendy_console.web.context import Context, Flash, Page

STATUSES = api.allowed_values(pb.Delivery.DESCRIPTOR.fields_by_name["status"])
EVENT_GROUPS = {"Job events": EVENT_TYPES, "Account events": ACCOUNT_EVENT_TYPES}
CHANGED = "the endpoint has changed, and is shown below as it is now"


async def show_webhooks(ctx: Context) -> Response:
    webhooks = await ctx.call(ctx.api.webhooks.ListWebhooks, ctx.paging)
    return ctx.render("webhooks.html", webhooks=webhooks, event_groups=EVENT_GROUPS)


async def show_webhook(ctx: Context) -> Response:
    webhook = await ctx.call(ctx.api.webhooks.GetWebhook, ctx.by_id)
    status = ctx.query("status")
    deliveries = await (_failures(ctx) if status == "failed" else _deliveries(ctx, status))
    return ctx.render(
        "webhook.html", webhook=webhook, deliveries=deliveries, statuses=STATUSES, event_groups=EVENT_GROUPS
    )


async def add(ctx: Context) -> Flash:
    request = pb.CreateWebhookRequest(url=ctx.required("url", "The URL"), events=ctx.fields("events"))
    webhook = await ctx.call(ctx.api.webhooks.CreateWebhook, request)
    return Flash("Here is the endpoint's signing secret.", ctx.url(f"/webhooks/{webhook.id}"), webhook.secret)


async def change(ctx: Context) -> Flash:
    url, events = ctx.required("url", "The URL"), ctx.fields("events")
    webhook = await ctx.call(ctx.api.webhooks.GetWebhook, ctx.by_id)
    if (webhook.url, sorted(webhook.events)) != (url, sorted(events)):
        ctx.require_seen(webhook.url, list(webhook.events), change=CHANGED)
    types = ListValue(values=[Value(string_value=name) for name in events])
    await ctx.call(ctx.api.webhooks.UpdateWebhook, pb.UpdateWebhookRequest(id=ctx.id, url=url, events=types))
    return Flash("The endpoint is changed. Its secret is the same.")


async def send_test(ctx: Context) -> Flash:
    await ctx.call(ctx.api.webhooks.TestWebhook, ctx.by_id)
    return Flash("A test event is queued. Reload this page to see the answer.", ctx.current_url(status="", cursor=""))


async def switch(ctx: Context) -> Flash:
    enabled, webhook = ctx.field("enabled") == "true", await ctx.call(ctx.api.webhooks.GetWebhook, ctx.by_id)
    if webhook.enabled != enabled:
        ctx.require_seen(webhook.url, webhook.disabled_reason, change=CHANGED)
        await ctx.call(ctx.api.webhooks.UpdateWebhook, pb.UpdateWebhookRequest(id=ctx.id, enabled=enabled))
    return Flash(f"The endpoint is {'on' if enabled else 'off'}.")


async def rotate(ctx: Context) -> Flash:
    webhook = await ctx.call(ctx.api.webhooks.RotateWebhookSecret, ctx.by_id)
    told = ("For 24 hours, posts are signed with the old secret too.", *webhook.warnings, "Here is the new one.")
    return Flash(" ".join(told), secret=webhook.secret, warning=bool(webhook.warnings))


async def replay(ctx: Context) -> Flash:
    attempts = ctx.number("attempts", "The attempts") if ctx.field("attempts") else None
    request = pb.ReplayDeliveryRequest(webhook_id=ctx.id, id=ctx.field("id"), attempts=attempts)
    try:
        await ctx.call(ctx.api.webhooks.ReplayDelivery, request)
    except SendyError as error:
        if error.name != "already_exists":
            raise
        return Flash("The event has been posted again since the page was shown. Its answer is below.")
    return Flash("The event will be posted again now.")


async def delete(ctx: Context) -> Flash:
    if webhook := await ctx.find(ctx.api.webhooks.GetWebhook, ctx.by_id):
        ctx.require_seen(webhook.url, change=CHANGED)
        await ctx.delete(ctx.api.webhooks.DeleteWebhook, ctx.by_id)
    return Flash("The endpoint is deleted.", redirect=ctx.url("/webhooks"))


async def _deliveries(ctx: Context, status: str) -> pb.DeliveryList:
    wanted = pb.ListDeliveriesRequest(webhook_id=ctx.id, status=status, cursor=ctx.query("cursor"))
    return await ctx.call(ctx.api.webhooks.ListDeliveries, wanted)


async def _failures(ctx: Context) -> pb.DeliveryList:
    """Those whose last attempt failed. The API calls one `failed` only when its retries run out, after three days."""
    given_up, pending = await _deliveries(ctx, "failed"), await _deliveries(ctx, "pending")
    # Past the end of either page, that list's deliveries would be missing from the merged one.
    end = max(given_up.next_cursor, pending.next_cursor)
    merged = {each.id: each for each in (*given_up.data, *pending.data) if each.error and each.id >= end}
    return pb.DeliveryList(data=[merged[each] for each in sorted(merged, reverse=True)], next_cursor=end)


ACTIONS = {"change": change, "test": send_test, "switch": switch, "rotate": rotate, "replay": replay, "delete": delete}
PAGES = (
    Page("/webhooks", show_webhooks, {"add": add}, menu="Webhooks"),
    Page("/webhooks/{id}", show_webhook, ACTIONS),
)
