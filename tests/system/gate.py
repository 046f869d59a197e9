"""A proxy before the S3 server, at which a test stops a process in the middle of its work."""

import contextlib
import http.client
import re
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from services import LOOPBACK


class Hold:
    """Keeps the requests that match waiting, except for the first `after` of them."""

    def __init__(self, pattern: str, body: bytes, after: int) -> None:
        self.pattern = pattern
        self.body = body
        self.after = after
        self.matched = 0
        self.changed = threading.Condition()

    def is_reached(self) -> bool:
        return self.matched > self.after

    def admit_one(self) -> None:
        with self.changed:
            self.after += 1
            self.changed.notify_all()

    def release(self) -> None:
        with self.changed:
            self.after = 1 << 62
            self.changed.notify_all()

    def delay(self, line: str, body: bytes) -> None:
        if re.search(self.pattern, line) and self.body in body:
            with self.changed:
                self.matched += 1
                place = self.matched
                self.changed.wait_for(lambda: place <= self.after)


class Gate(ThreadingHTTPServer):
    def __init__(self, store_port: int) -> None:
        super().__init__((LOOPBACK, 0), Forwarder)
        self.store_port = store_port
        self.holds: list[Hold] = []
        # "METHOD PATH RANGE" of each request.
        self.lines: list[str] = []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    @contextlib.contextmanager
    def holding(self, pattern: str, body: bytes = b"", after: int = 0) -> Iterator[Hold]:
        """`pattern` is searched for in a request's line, and `body` in its body."""
        hold = Hold(pattern, body, after)
        self.holds.append(hold)
        try:
            yield hold
        finally:
            self.holds.remove(hold)
            hold.release()


class Forwarder(BaseHTTPRequestHandler):
    """One request a connection. If the store does not answer, neither does the gate."""

    server: Gate

    def handle(self) -> None:
        with contextlib.suppress(OSError, http.client.HTTPException):
            super().handle()

    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        line = f"{self.command} {self.path} {self.headers.get('Range', '')}"
        self.server.lines.append(line)
        if self.command == "POST" and re.search(r"[?&]delete\b", self.path):
            # As some services do, which have no bulk delete.
            return self.send_error(501)
        for hold in list(self.server.holds):
            hold.delay(line, body)
        store = http.client.HTTPConnection(LOOPBACK, self.server.store_port)
        with contextlib.closing(store):
            # The signature covers the headers, the host among them.
            store.request(self.command, self.path, body or None, dict(self.headers))
            answer = store.getresponse()
            content = answer.read()
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = forward
