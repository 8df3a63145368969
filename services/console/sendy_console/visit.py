"""The earlier names of `context`, until every page has left them."""

from sendy_console.context import Context as Visit
from sendy_console.context import Flash, Page, Site

__all__ = ["Done", "Page", "Site", "Visit"]


def Done(notice: str, go_to: str = "", secret: str = "") -> Flash:
    return Flash(notice, go_to, secret)
