"""Text on its way into a search box, and out to a page."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendy_common.fields.addresses import unicode_domain
from sendy_console.parts.searching import bare
from sendy_console.words.wording import plain


@pytest.mark.parametrize(
    "pasted",
    [
        "ada@example.org,",
        "mailto:ada@example.org?subject=Hi",
        "MAILTO:ada%40example.org",
        '"Lovelace, Ada" <ada@example.org>;',
        "Ada Lovelace ada@example.org",
        "[ada@example.org](mailto:ada@example.org)",
        "\u200b“ada@example.org”.",
    ],
)
def test_an_address_is_found_in_what_was_pasted(pasted):
    assert bare(pasted) == "ada@example.org"


@given(st.text(alphabet="abü日-", min_size=1, max_size=20))
def test_a_domain_is_shown_as_it_is_written(label):
    assert unicode_domain(f"ada@xn--{label.encode('punycode').decode()}.example") == f"ada@{label}.example"


@pytest.mark.parametrize(
    ("message", "told"),
    [
        ("`low_at` cannot be negative.", "The low-credit level cannot be negative."),
        ("`rate_limit` cannot be negative. Use 0.", "The rate limit cannot be negative. Use 0."),
        ("The account has no `stream` named `news`.", "The account has no stream named `news`."),
        ("`base` is in use as the layout of `welcome`.", "`base` is in use as the layout of `welcome`."),
        ("The connection ended without an HTTP reply (ReadError).", "The connection ended without an HTTP reply."),
        (
            "Could not connect to a: All connection attempts failed",
            "Could not connect to a: nothing took the connection.",
        ),
    ],
)
def test_an_api_message_loses_its_field_names_and_library_text(message, told):
    assert plain(message) == told
