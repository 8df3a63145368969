"""An HTTP proxy in front of a stack, on loopback, that drops, delays and repeats requests and replies."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULTS = ("drop request", "drop reply", "cut reply", "repeat request", "repeat reply", "delay", "502 after")
DELAY_SECONDS = 0.3


@contextmanager
def lossy_proxy(stack):
    """Gives its URL, and a count of what it did. A key's first two tries may each meet a fault, chosen by the key."""
    tries, done, lock = Counter(), Counter(), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            body, key = self.rfile.read(int(self.headers["content-length"])), self.headers["idempotency-key"]
            with lock:
                tries[key] += 1
                chooser = random.Random(f"{key} {tries[key]}")
                fault = chooser.choice(FAULTS) if tries[key] <= 2 and chooser.random() < 0.2 else "none"
                done[fault] += 1
            self.close_connection = fault != "none"
            if fault == "drop request":
                return
            time.sleep(DELAY_SECONDS if fault == "delay" else 0)
            twin = twins.submit(self.forward, body) if fault == "repeat request" else None
            status, content = self.forward(body)
            if twin:
                status, content = twin.result()
            if fault == "502 after":
                status, content = 502, b"<h1>Bad gateway</h1>"
            closes = "connection: close\r\n" if self.close_connection else ""
            reply = f"HTTP/1.1 {status} \r\n{closes}content-length: {len(content)}\r\n\r\n".encode() + content
            self.wfile.write({"drop reply": b"", "cut reply": reply[:-5]}.get(fault, reply))
            if fault == "repeat reply":
                time.sleep(0.01)
                self.wfile.write(reply)

        def forward(self, body):
            with closing(HTTPConnection("127.0.0.1", stack.port("api"), timeout=60)) as upstream:
                upstream.request("POST", self.path, body, dict(self.headers))
                response = upstream.getresponse()
                return response.status, response.read()

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

        def handle_error(self, *_):
            """Callers hang up."""

    with ThreadPoolExecutor(16) as twins, Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", done
        finally:
            server.shutdown()
