"""The console as a browser without scripts uses it."""

import html
import re

import httpx


def text_of(response):
    """The words of a page, on one line."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def secret_in(response):
    return re.search(r'role="status">.*?<code>(.*?)</code>', response.text, re.DOTALL)[1]


def listed_jobs(response):
    return re.findall(r'/jobs/([0-9a-f-]{36})"', response.text)


class Console(httpx.Client):
    def __init__(self, base_url, **options):
        super().__init__(base_url=base_url, follow_redirects=True, timeout=60, trust_env=False, verify=False, **options)

    def sign_in(self, key, then="/jobs", **options):
        return self.post("/sign-in", data={"key": key}, params={"next": then}, **options)

    def read(self, path, **query):
        response = self.get(path, params=query or None)
        assert response.status_code == 200, text_of(response)
        return text_of(response)

    def hidden(self, path, name):
        return re.search(rf'name="{name}" value="([^"]*)"', self.get(path).text)[1]

    def submit(self, path, action, headers=None, **fields):
        fields = {"action": action, "form_token": self.hidden(path, "form_token"), **fields}
        return self.post(path, data=fields, headers=headers)


def account_console(account):
    console = Console(account.stack.env["SENDY_CONSOLE_URL"])
    assert console.sign_in(account.key).url.path == "/jobs"
    return console


def operator_console(stack):
    console = Console(stack.env["SENDY_ADMIN_URL"] + "/console")
    assert console.sign_in(stack.env["SENDY_ADMIN_KEY"], then="").url.path == "/console/dashboard"
    return console
