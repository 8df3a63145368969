"""Mail of the size that people send: 50 KB of HTML, in turns with Postfix."""

import random
import string
from dataclasses import replace
from statistics import median

from benchmarks import load, rig
from benchmarks.postfix import Postfix
from benchmarks.throughput import HAS_POSTFIX, NO_POSTFIX

CONNECTIONS = 20
_STORED = "SELECT pg_database_size(current_database())"


def _html(size_bytes=50 * 1024):
    """Rows of styled cells, each with words and a random link, so that it does not compress too well."""
    chooser, lines = random.Random(1), load.TEXT.splitlines()
    html = "<html><body><table>\r\n"
    while len(html) < size_bytes:
        token = "".join(chooser.choices(string.ascii_letters + string.digits, k=48))
        html += (
            f'<tr><td style="padding:{chooser.randrange(32)}px;font-family:Helvetica,Arial,sans-serif;\r\n'
            f'color:#{chooser.randbytes(3).hex()};line-height:24px">\r\n{chooser.choice(lines)}\r\n'
            f'<a href="https://example.com/{token}">\r\n{chooser.choice(lines)}</a></td></tr>\r\n'
        )
    return html + "</table></body></html>\r\n"


def against_postfix(sink, rounds=3, count=1500):
    mail = {"text": _html(), "headers": "MIME-Version: 1.0\r\nContent-Type: text/html\r\n"}
    ours, theirs = [], []

    def rate(target):
        return round(rig.throughput(sink, load.Smtp, replace(target, **mail), count, connections=CONNECTIONS))

    with rig.sendy(sink) as stack:
        target = rig.warm_target(stack, sink)
        before = stack.sql("intake", _STORED)[0][0]
        for _ in range(rounds):
            if HAS_POSTFIX:
                with Postfix(sink.port) as postfix:
                    rig.throughput(sink, load.Smtp, postfix.target, 300)
                    theirs.append(rate(postfix.target))
            ours.append(rate(target))
            rig.settle(stack)
        stored = (stack.sql("intake", _STORED)[0][0] - before) / (rounds * count)
    print(f"50 KB of HTML by SMTP on {CONNECTIONS} connections: {median(ours)} a second {ours}")
    print(f"{median(ours) / median(theirs):.2f} times Postfix {theirs}" if theirs else NO_POSTFIX)
    print(f"Each leaves {stored / 1024:.1f} KB in intake's database")
