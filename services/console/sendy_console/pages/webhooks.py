"""An account's webhook endpoints and their deliveries."""

from starlette.responses import Response

from sendy.webhooks.v1 import webhooks_pb2 as pb
from sendy_common import api
from sendy_common.events import EVENT_TYPES
from sendy_console.context import Context, Flash, Page

STATUSES = api.allowed_values(pb.Delivery.DESCRIPTOR.fields_by_name["status"])


async def show_webhooks(ctx: Context) -> Response:
    webhooks = await ctx.call(ctx.api.webhooks.ListWebhooks, ctx.paging)
    return ctx.render("webhooks.html", webhooks=webhooks, event_types=EVENT_TYPES)


async def show_webhook(ctx: Context) -> Response:
    webhook = await ctx.call(ctx.api.webhooks.GetWebhook, ctx.by_id)
    wanted = pb.ListDeliveriesRequest(webhook_id=webhook.id, status=ctx.query("status"), cursor=ctx.query("cursor"))
    deliveries = await ctx.call(ctx.api.webhooks.ListDeliveries, wanted)
    return ctx.render("webhook.html", webhook=webhook, deliveries=deliveries, statuses=STATUSES)


async def add(ctx: Context) -> Flash:
    request = pb.CreateWebhookRequest(url=ctx.field("url"), events=ctx.fields("events"))
    webhook = await ctx.call(ctx.api.webhooks.CreateWebhook, request)
    return Flash("Here is the endpoint's signing secret.", ctx.url(f"/webhooks/{webhook.id}"), webhook.secret)


async def switch(ctx: Context) -> Flash:
    request = pb.UpdateWebhookRequest(id=ctx.id, enabled=ctx.field("enabled") == "true")
    webhook = await ctx.call(ctx.api.webhooks.UpdateWebhook, request)
    return Flash(f"The endpoint is {'on' if webhook.enabled else 'off'}.")


async def rotate(ctx: Context) -> Flash:
    webhook = await ctx.call(ctx.api.webhooks.RotateWebhookSecret, ctx.by_id)
    return Flash("Here is the new secret. For 24 hours, posts are signed with the old one too.", secret=webhook.secret)


async def replay(ctx: Context) -> Flash:
    request = pb.ReplayDeliveryRequest(webhook_id=ctx.id, id=ctx.field("id"))
    await ctx.call(ctx.api.webhooks.ReplayDelivery, request)
    return Flash("The event will be posted again now.")


async def delete(ctx: Context) -> Flash:
    await ctx.call(ctx.api.webhooks.DeleteWebhook, ctx.by_id)
    return Flash("The endpoint is deleted.", redirect=ctx.url("/webhooks"))


PAGES = (
    Page("/webhooks", show_webhooks, {"add": add}, menu="Webhooks"),
    Page("/webhooks/{id}", show_webhook, {"switch": switch, "rotate": rotate, "replay": replay, "delete": delete}),
)
