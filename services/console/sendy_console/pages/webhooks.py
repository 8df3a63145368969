"""An account's webhook endpoints and their deliveries."""

from starlette.responses import Response

from sendy.webhooks.v1 import webhooks_pb2 as pb
from sendy_common import api
from sendy_common.events import EVENT_TYPES
from sendy_console.visit import Done, Page, Visit

STATUSES = api.allowed_values(pb.Delivery.DESCRIPTOR.fields_by_name["status"])


async def show_webhooks(visit: Visit) -> Response:
    webhooks = await visit.ask(visit.api.webhooks.ListWebhooks, visit.paging)
    return visit.render("webhooks.html", webhooks=webhooks, event_types=EVENT_TYPES)


async def show_webhook(visit: Visit) -> Response:
    webhook = await visit.ask(visit.api.webhooks.GetWebhook, visit.by_id)
    wanted = pb.ListDeliveriesRequest(webhook_id=webhook.id, status=visit.query("status"), cursor=visit.query("cursor"))
    deliveries = await visit.ask(visit.api.webhooks.ListDeliveries, wanted)
    return visit.render("webhook.html", webhook=webhook, deliveries=deliveries, statuses=STATUSES)


async def add(visit: Visit) -> Done:
    request = pb.CreateWebhookRequest(url=visit.entered("url"), events=map(str, visit.form.getlist("events")))
    webhook = await visit.ask(visit.api.webhooks.CreateWebhook, request)
    return Done("Here is the endpoint's signing secret.", visit.link(f"/webhooks/{webhook.id}"), webhook.secret)


async def switch(visit: Visit) -> Done:
    request = pb.UpdateWebhookRequest(id=visit.id, enabled=visit.entered("enabled") == "true")
    webhook = await visit.ask(visit.api.webhooks.UpdateWebhook, request)
    return Done(f"The endpoint is {'on' if webhook.enabled else 'off'}.")


async def rotate(visit: Visit) -> Done:
    webhook = await visit.ask(visit.api.webhooks.RotateWebhookSecret, visit.by_id)
    return Done("Here is the new secret. For 24 hours, posts are signed with the old one too.", secret=webhook.secret)


async def replay(visit: Visit) -> Done:
    request = pb.ReplayDeliveryRequest(webhook_id=visit.id, id=visit.entered("id"))
    await visit.ask(visit.api.webhooks.ReplayDelivery, request)
    return Done("The event will be posted again now.")


async def delete(visit: Visit) -> Done:
    await visit.ask(visit.api.webhooks.DeleteWebhook, visit.by_id)
    return Done("The endpoint is deleted.", go_to=visit.link("/webhooks"))


PAGES = (
    Page("/webhooks", show_webhooks, {"add": add}, menu="Webhooks"),
    Page("/webhooks/{id}", show_webhook, {"switch": switch, "rotate": rotate, "replay": replay, "delete": delete}),
)
