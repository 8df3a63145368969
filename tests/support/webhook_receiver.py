"""An account's webhook endpoint."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes
    status: int

    @property
    def data(self):
        return json.loads(self.body)["data"]


class Receiver:
    """Answers with `status` and `reply_headers`. While `answering` is clear, it keeps callers waiting."""

    def __init__(self, tls=None, host="127.0.0.1"):
        self.posts = []
        self.status = 204
        self.reply_headers = {}
        self.endless_body = False
        self.answering = threading.Event()
        self.answering.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                body, status = self.rfile.read(int(self.headers["content-length"])), receiver.status
                if len(body) < int(self.headers["content-length"]):  # the caller died on the way
                    raise ConnectionError
                receiver.posts.append(Post(self.path, dict(self.headers), body, status))
                receiver.answering.wait()
                self.send_response(status)
                for name, value in receiver.reply_headers.items():
                    self.send_header(name, value)
                self.send_header("content-length", str(2**50 if receiver.endless_body else 0))
                self.end_headers()
                while receiver.endless_body:
                    self.wfile.write(bytes(8192))

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

            def handle_error(self, *_):
                """Callers hang up on purpose."""

        self._server = Server((host, 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"http://{host}:{self.port}/hooks"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def taken(self):
        """The job id and type of each event that got a 2xx."""
        return {(post.data["job_id"], post.data["type"]) for post in list(self.posts) if post.status < 300}
