"""Sending from a 4 KB template, against sending the HTML that it renders to."""

import json
from collections import defaultdict
from functools import partial
from statistics import median

from benchmarks import load, rig
from benchmarks.targets import judged
from tests.support.account import ok

TARGET = 0.85
HTML = (
    "<html><body>\n<h1>Thank you, {{ user.name }}</h1>\n<p>Order {{ order }} goes to {{ user.city }}.</p>\n<table>\n"
    "{% for item in items %}<tr><td>{{ item.name }}</td><td>{{ item.price }}</td></tr>\n{% endfor %}</table>\n"
    "{% if coupon %}<p>Next time, use {{ coupon | upcase }}.</p>{% endif %}\n"
    + "".join(f"<p>{line}</p>\n" for line in load.TEXT.splitlines()[:48])
    + '<a href="{{ link }}">Track it</a>\n</body></html>\n'
)
VARIABLES = {
    "user": {"name": "Ada Lovelace", "city": "London"},
    "order": 1234,
    "items": [{"name": name, "price": "9.50"} for name in ("Tea", "Cups", "Spoons")],
    "coupon": "again10",
    "link": "https://shop.example/orders/1234",
}


def sender(kind, body, target):
    client = kind(target)
    client.common = json.dumps({"from": f"Shop <hi@{target.domain}>", **body})[:-1]
    return client


def against_plain(sink, rounds=3, count=6000):
    with rig.sendy(sink) as stack:
        target = rig.warm_target(stack, sink)
        api = stack.client(target.key)
        ok(api.post("/templates", json={"name": "receipt", "html": HTML}))
        html = ok(api.post("/templates/receipt/preview", json={"variables": VARIABLES}))["html"]
        bodies = {"HTML": {"html": html}, "template": {"template": {"id": "receipt", "variables": VARIABLES}}}
        for way, kind in {"one email a request": load.Http, "batches of 100": load.HttpBatch}.items():
            rates, costs = defaultdict(list), defaultdict(list)
            for _ in range(rounds):
                for name, body in bodies.items():
                    make = partial(sender, kind, body)
                    make.batch = kind.batch
                    rate, cost = rig.throughput_with_costs(stack, sink, make, target, count)
                    rates[name].append(rate)
                    costs[name].append((cost["intake"], sum(cost.values())))
            share = median(rates["template"]) / median(rates["HTML"])
            print(f"{judged(share >= TARGET)} {len(HTML)} bytes of template, {way}: {share:.0%} of the plain rate")
            for name, runs in rates.items():
                in_intake, in_all = map(median, zip(*costs[name], strict=True))
                cpu = f"{in_all:.2f} ms of CPU each, {in_intake:.2f} of it in intake and its workers"
                print(f"       {name:9}{median(runs):6.0f} a second {[round(each) for each in runs]}, {cpu}")
