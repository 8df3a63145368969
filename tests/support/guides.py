"""Runs the curl commands of a guide."""

import subprocess

from tests.support.account import unique_address
from tests.support.docs import code_block
from tests.support.stack import clean_environment


def send_as_in(page, account):
    """From the account's own sender, to a new address, which it returns."""
    to = unique_address()
    commands = code_block(page, "curl").replace("hi@example.com", account.sender).replace("ada@example.org", to)
    environment = clean_environment() | account.stack.env | {"SENDY_API_KEY": account.key, "no_proxy": "*"}
    subprocess.run(["bash", "-ec", commands], env=environment, check=True, capture_output=True, timeout=60)
    return to
