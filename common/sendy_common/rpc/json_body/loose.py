"""Rewrites as JSON what Envoy's transcoder also takes for JSON, since callers have come to rely on it.

That is: trailing commas, single quotes, bare member names, numbers such as `1.`, line breaks and other control
characters inside strings, and a backslash before any character. Whatever else is wrong stays wrong.
"""

import io
import re

from sendy_common.rpc.json_body.syntax import Budget

# Each match is a bounded run that needs no change, and then at most one thing that may.
_OUTSIDE = re.compile(
    rb"""((?:[ \t\r\n:\[\]{}]|(?:0|[1-9]\d*+)(?![\w.+-])|,(?!\s*+[\]}])){0,4096}+)
         (?: (?P<quote>["']) | (?P<name>[A-Za-z_$][\w$]*+)(?=\s*+:) | (?P<number>-?[\d.][\d.eE+-]{0,400}+)
           | (?P<spare>,(?=\s*+[\]}])|[\v\f]) | (?P<other>[\w$]++|.) )?""",
    re.S | re.X,
)
_INSIDE = {
    quote: re.compile(rb'((?:[^\\\x00-\x1f"%b]{1,1024}+|\\["\\/bfnrtu]){0,512}+)(\\?.)?' % quote, re.S)
    for quote in (b'"', b"'")
}
_ESCAPED = {bytes([code]): b"\\u%04x" % code for code in range(32)} | {
    b'"': b'\\"',
    b"\n": b"\\n",
    b"\\v": b"\\u000b",
    **{b"\\%c" % letter: b"\\%c" % letter for letter in b'"\\/bfnrtu'},
}


def tightened(data: memoryview, budget: Budget) -> bytes:
    out = io.BytesIO()
    position, quote = 0, b""
    while position < len(data):
        match = (_INSIDE[quote] if quote else _OUTSIDE).match(data, position)
        assert match  # every part of the patterns is optional
        budget.spend(2, scanning=len(match[1]) * (1 if quote else 128))  # text is far quicker to pass
        position = match.end()
        out.write(match[1])
        if not quote:
            out.write(_outside(match))
            quote = match["quote"] or b""
        elif match[2] == quote:
            out.write(b'"')
            quote = b""
        elif odd := match[2]:
            out.write(_ESCAPED.get(odd) or _ESCAPED.get(odd[-1:], odd[-1:]))
    return out.getvalue()


def _outside(match: re.Match[bytes]) -> bytes:
    if match["quote"]:
        return b'"'
    if match["name"]:
        return b'"%b"' % match["name"]
    if match["number"]:
        try:
            return repr(float(match["number"])).encode()
        except ValueError:
            return match["number"]
    return b" " if match["spare"] else match["other"] or b""
