"""What tracking changes in an email's HTML, and what it leaves."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr

from sendy_common.secrets.tracking_links import PATH, TrackingLinks
from sendy_intake.tracking.rewriting import MAX_LINKS, Tracking, tracked_html

URL = "https://mail.example"
LINKS = TrackingLinks(SecretStr("a secret"), URL + "/")
JOB, OTHER_JOB = "01890000-0000-7000-8000-000000000001", "01890000-0000-7000-8000-000000000002"
OPENS, CLICKS, BOTH = Tracking(True, False), Tracking(False, True), Tracking(True, True)


def read_all(html):
    return [LINKS.read(token) for token in re.findall(rf'"{URL}{PATH}([\w-]+)"', html)]


@pytest.mark.parametrize(
    ("tag", "destination"),
    [
        ('<a href="https://shop.example/?a=1&amp;b=2#c">', "https://shop.example/?a=1&b=2#c"),
        ('<a href="https://shop.example/?a=1&region=eu&copy=2">', "https://shop.example/?a=1&region=eu&copy=2"),
        ("<A title='>' HREF=HTTP://shop.example/é>", "HTTP://shop.example/é"),
        ("<a\nhref = ' https://shop.example/a\r\nb '>", "https://shop.example/ab"),
        ('<area data-href="https://no.example" href="https://shop.example">', "https://shop.example"),
        ('<!--[if !mso]><!--><a href="https://shop.example"><!--<![endif]-->', "https://shop.example"),
        ('<![if !mso]><a href="https://shop.example"><![endif]>', "https://shop.example"),
    ],
)
def test_a_link_leads_where_a_browser_would_have_gone(tag, destination):
    assert read_all(tracked_html(tag, JOB, CLICKS, LINKS)) == [(JOB, destination)]


@pytest.mark.parametrize(
    "html",
    [
        '<a href="mailto:ada@example.org"><a href="tel:1"><a href="#top"><a href="/relative"><a href><a name=x>',
        '<a href="https://"><a href="shop://open?next=https://shop.example">',
        '<a data-sendy-track="false" href="https://shop.example"><a href=http://a.example DATA-SENDY-TRACK=False>',
        f'<a href="{URL}/unsubscribe/abc"><a href="https://shop.example/leave">',
        '<!--[if mso]><v:roundrect href="https://shop.example"><a href="https://shop.example"><![endif]-->',
        "<style>/* <a href=https://shop.example> */</style><textarea><a href=https://shop.example></textarea>",
        "<link href=https://shop.example/a.css><IMG SRC='https://shop.example/t/a.png'> https://shop.example &nbsp",
        f'<a href="https://shop.example/{"long" * 500}">',
    ],
)
def test_all_else_stays_as_it_was_written(html):
    assert tracked_html(html, JOB, CLICKS, LINKS, ["https://shop.example/leave"]) == html


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<html><BODY>Hi<!-- </body> --></BODY></html>", "<html><BODY>Hi<!-- </body> -->*</BODY></html>"),
        ('<p><a href="https://shop.example">Hi</a>', '<p><a href="https://shop.example">Hi</a>*'),
    ],
)
def test_the_image_ends_the_body(html, expected):
    tracked = tracked_html(html, JOB, OPENS, LINKS)
    assert re.sub("<img [^>]*>", "*", tracked) == expected and read_all(tracked) == [(JOB, "")]


def test_html_that_was_tracked_before_counts_only_for_its_new_job():
    html = '<body><a href="https://shop.example">Hi</a></body>'
    first = tracked_html(html, OTHER_JOB, BOTH, LINKS)
    assert tracked_html(first, JOB, BOTH, LINKS) == tracked_html(html, JOB, BOTH, LINKS)
    assert tracked_html(first, JOB, Tracking(False, False), LINKS) == html


def test_a_message_grows_only_so_far():
    assert len(read_all(tracked_html("<a href=http://a>x</a>" * (MAX_LINKS + 5), JOB, CLICKS, LINKS))) == MAX_LINKS


@given(st.text(max_size=40), st.data())
def test_no_altered_link_leads_anywhere(destination, data):
    token = LINKS.link(JOB, destination).removeprefix(URL + PATH)
    at = data.draw(st.integers(0, len(token) - 1))
    altered = token[:at] + data.draw(st.text(max_size=2)) + token[at + 1 :]
    assert LINKS.read(token) == (JOB, destination)
    assert altered == token or LINKS.read(altered) is None


def test_a_link_outlives_a_rotation_while_the_old_key_is_listed():
    token = LINKS.link(JOB, "https://shop.example").removeprefix(URL + PATH)
    assert TrackingLinks(SecretStr("new"), old_keys=[SecretStr("a secret")]).read(token).job_id == JOB
    assert TrackingLinks(SecretStr("new")).read(token) is None
