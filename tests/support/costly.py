"""Messages that are within every limit, and as costly for their size as we know how to make them."""

TOP = b"From: a@example.com\r\nSendy-Idempotency-Key: k\r\n"
MULTIPART = TOP + b"Content-Type: multipart/mixed; boundary=b\r\n\r\n"
HEAD_BYTES = 200_000


def filled(unit, size):
    return unit * (size // len(unit))


def body(unit, headers=b"", end=b"\r\n"):
    return lambda size: TOP + headers + b"\r\n" + filled(unit, size) + end


def epilogue(unit):
    return lambda size: MULTIPART + b"--b\r\n\r\nHi\r\n--b--\r\n" + filled(unit, size) + b"\r\n"


def part_heads(unit, start=b""):
    head = start + filled(unit, HEAD_BYTES // 4)
    return lambda size: MULTIPART + filled(b"--b\n" + head + b"\n\nHi\n", size)


def top_head(unit, start=b""):
    return lambda size: TOP + start + filled(unit, min(size, HEAD_BYTES)) + b"\r\n\r\nHi\r\n"


def content_ids(size):
    ids = (b"%bcontent-id:%x\n" % (b"" if n % 5000 else b"\n--b\n", n) for n in range(size // 16))
    return MULTIPART + b"".join(ids)


def nested(size):
    boundaries = [b"b" * length for length in range(20, 0, -1)]
    heads = b"".join(b"Content-Type: multipart/mixed; boundary=%b\n\n--%b\n" % (each, each) for each in boundaries)
    return TOP + heads + b"\n" + filled(b"--" + b"b" * 20 + b"x\n", size)


def many_parts(size):
    return MULTIPART + (b"--b\n\n" + b"\0" * (size // 999) + b"\n") * 999


QUOTED_PRINTABLE = b"Content-Transfer-Encoding: quoted-printable\r\n"
BASE64 = b"Content-Transfer-Encoding: base64\r\n"
SHAPES = {
    "ordinary text": body(b"The quick brown fox jumps over the lazy dog, and then does it once more.\r\n"),
    "runs of spaces": body(b"a  " * 300 + b"\r\n"),
    "bare line feeds": body(b"\n"),
    "line feeds that must be encoded": body(b"\n", end=b"\0\n"),
    "bare returns": body(b"\r"),
    "doubled returns": body(b"\r\r\n", b"X: y\r\r\n"),
    "dots": body(b".\r\n"),
    "one line": body(b"x"),
    "one quoted-printable line": body(b"x", QUOTED_PRINTABLE, b"\n"),
    "one base64 line": body(b"AAAA", BASE64),
    "false base64": body(b"\n", BASE64, b"A\0\n"),
    "references to an image": body(b"cid:a ", b"Content-ID: <a>\r\n"),
    "one reference": body(b"cid:", b"Content-ID: <a>\r\n" + QUOTED_PRINTABLE),
    "line feeds after the last boundary": epilogue(b"\n"),
    "boundaries in one line": epilogue(b"--b"),
    "near boundaries, nested": nested,
    "many parts": many_parts,
    "tiny part headers": part_heads(b"a:\n"),
    "part headers to mend": part_heads(b"a:\0\n"),
    "part headers to fold": part_heads(b"a ", b"a:"),
    "part headers to space out": part_heads(b"a,", b"To:"),
    "parameters": part_heads(b";a=", b"Content-Type: multipart/mixed; boundary=c"),
    "content ids": content_ids,
    "cc lines": top_head(b"\nCc:", b"Cc:"),
    "bcc lines": top_head(b"\nBcc:", b"Bcc:"),
    "folds": top_head(b"\n ", b"Subject:"),
    "encoded words": top_head(b"=?a?q?a?=", b"Subject:"),
    "escapes for SendGrid": top_head(b"\\\\ ", b"X-SMTPAPI:"),
}
