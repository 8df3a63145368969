"""Puts tracked links and an image into an email's HTML. Only the tags that change are written again."""

import re
from collections.abc import Collection
from contextlib import suppress
from html import escape
from typing import NamedTuple

from turbohtml.rewrite import Element, rewrite

from sendy_common.secrets import tracking_links, unsubscribe_links
from sendy_common.secrets.tracking_links import Tracked, TrackingLinks

MAX_LINKS = 1000  # each makes the message longer
MAX_LINK_LENGTH = 2000  # Outlook cuts off longer ones

_WEB = re.compile(r"https?://[^/?#\s]", re.IGNORECASE)
# What a browser drops from a link before it follows it (WHATWG URL 4.4).
_AROUND = "".join(map(chr, range(33)))
_WITHIN = str.maketrans("", "", "\t\r\n")


class Tracking(NamedTuple):
    opens: bool
    clicks: bool


def tracked_html(html: str, job_id: str, wanted: Tracking, links: TrackingLinks, spared: Collection[str] = ()) -> str:
    """`spared` links stay as they are. What an earlier job left in the HTML is undone, so that it counts for that one
    no more."""
    image = f'<img src="{escape(links.link(job_id))}" width="1" height="1" alt="" style="border:0">'
    unsubscribing, own = links.public_url + unsubscribe_links.PATH, links.public_url + tracking_links.PATH
    room, needs_image = MAX_LINKS, wanted.opens

    def earlier(url: str) -> Tracked | None:
        return links.read(url.removeprefix(own)) if url.startswith(own) else None

    def on_link(tag: Element) -> None:
        nonlocal room
        url = _attribute(tag, "href").strip(_AROUND).translate(_WITHIN)
        if not room or not _WEB.match(url) or url in spared or url.startswith(unsubscribing):
            return
        room -= 1
        if (before := earlier(url)) and before.destination:
            tag.set_attribute("href", url := before.destination)
        if wanted.clicks and _attribute(tag, "data-sendy-track").strip().lower() != "false":
            link = links.link(job_id, url)
            if len(link) <= MAX_LINK_LENGTH:
                tag.set_attribute("href", link)

    def on_image(tag: Element) -> None:
        if earlier(_attribute(tag, "src")):
            tag.remove()

    def on_body(tag: Element) -> None:
        nonlocal needs_image
        if needs_image:
            tag.append(image, html=True)
            needs_image = False

    handlers = [("a[href], area[href]", on_link), (f'img[src*="{tracking_links.PATH}"]', on_image), ("body", on_body)]
    with suppress(ValueError):  # markup that is nested too deeply to edit goes as it is
        html = rewrite(html, elements=handlers)
    return html + image if wanted.opens and image not in html else html


def _attribute(tag: Element, name: str) -> str:
    return next((value or "" for each, value in tag.attrs if each == name), "")
