from contextlib import closing

import pytest

from tests.support.browser import browser, page
from tests.support.console import account_console, operator_console

__all__ = ["browser", "page"]


@pytest.fixture
def console(account):
    with closing(account_console(account)) as signed_in:
        yield signed_in


@pytest.fixture
def operator(stack):
    with closing(operator_console(stack)) as signed_in:
        yield signed_in
