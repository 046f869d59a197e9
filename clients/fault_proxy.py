"""A loopback proxy for the clients' tests, which fails as their URL tells it to.

A client's URL is `PROXY/NAME/FAULT,FAULT`. The first request under that name meets the first
fault, and so on, and later ones pass. `GET PROXY/NAME` lists the requests under a name.
"""

import contextlib
import http.client
import json
import sys
import time
from collections import defaultdict
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

PAGE = b"<html><body>\n<h1>Sorry</h1></body></html>"
FAILED_JOB = {"id": 9, "status": "failed", "error": {"code": "model", "detail": "it is damaged"}}
REQUESTS: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def take(self) -> None:
        name, _, rest = self.path[1:].partition("/")
        if not rest:
            return self.answer(200, json.dumps(REQUESTS[name]).encode())
        script, _, path = rest.partition("/")
        faults, requests = script.split(","), REQUESTS[name]
        fault = faults[len(requests)] if len(requests) < len(faults) else "pass"
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        rows = len(json.loads(body)) if body.startswith(b"[") else 0
        requests.append(
            {"method": self.command, "path": f"/{path}", "bytes": len(body), "rows": rows}
            | {"port": self.client_address[1], "seconds": time.monotonic()}
        )
        match fault:
            case "pass":
                self.answer(*self.forward(path, body))
            case "close":
                self.answer(*self.forward(path, body))
                self.close_connection = True
            case "drop":
                self.forward(path, body)
                self.close_connection = True
            case "cut":
                self.answer(*self.forward(path, body), missing=1)
                self.close_connection = True
            case "stall":
                self.rfile.read()
            case "drip":
                self.answer(200, b"", missing=10_000)
                while self.wfile.write(b" "):
                    time.sleep(0.02)
            case "busy":
                self.answer(429, PAGE, {"Retry-After": "1"})
            case "closed-today":
                self.answer(503, PAGE, {"Retry-After": formatdate(time.time() + 3600, usegmt=True)})
            case "moved":
                self.answer(301, PAGE, {"Location": f"/{name}/pass/{path}"})
            case "failed-job":
                self.answer(200, json.dumps(FAILED_JOB).encode())
            case "count":
                counts = {"added": rows, "duplicates": 0, "erased": 0}
                self.answer(200, json.dumps(counts).encode())
            case status:
                self.answer(int(status), PAGE)

    do_DELETE = do_GET = do_PATCH = do_POST = do_PUT = take

    def forward(self, path: str, body: bytes) -> tuple[int, bytes, dict[str, str]]:
        server = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
        with contextlib.closing(server):
            server.request(self.command, f"/{path}", body or None, dict(self.headers))
            answer = server.getresponse()
            kept = ("content-type", "retry-after", "x-request-id")
            headers = {name: text for name, text in answer.getheaders() if name in kept}
            return answer.status, answer.read(), headers

    def answer(
        self, status: int, body: bytes, headers: dict[str, str] | None = None, missing: int = 0
    ) -> None:
        self.send_response_only(status)
        for name, text in {"Content-Length": str(len(body) + missing), **(headers or {})}.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    proxy = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{proxy.server_port}", flush=True)
    proxy.serve_forever()
