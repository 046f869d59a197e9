"""Serves the shop's static pages, and the one route that needs a back end: a user's token."""

import argparse
import os
import urllib.request
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SITE = Path(__file__).parent / "site"
NEXTUP_IN_PAGES = "http://127.0.0.1:8080"
NEXTUP = os.environ.get("NEXTUP_URL", NEXTUP_IN_PAGES).rstrip("/")
PAGES = {f"/{page.name}": page for page in SITE.glob("*.html")} | {"/": SITE / "index.html"}
# It allows no inline script or style.
POLICY = (
    f"default-src 'self'; script-src 'self' {NEXTUP}/; connect-src 'self' {NEXTUP}/; "
    "require-trusted-types-for 'script'"
)


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        if page := PAGES.get(self.path.partition("?")[0]):
            html = page.read_bytes().replace(NEXTUP_IN_PAGES.encode(), NEXTUP.encode())
            self.answer(html, {"Content-Type": "text/html", "Content-Security-Policy": POLICY})
        else:
            super().do_GET()

    def do_POST(self) -> None:
        if self.path != "/token":
            return self.send_error(HTTPStatus.NOT_FOUND)
        # Everyone logs in as Ann here. A real shop takes the user from its session, and never
        # from the request: whoever has a user's token gets that user's recommendations.
        key = {"Authorization": f"Bearer {os.environ.get('NEXTUP_API_KEY', '')}"}
        request = urllib.request.Request(f"{NEXTUP}/v1/users/ann/token", None, key, method="POST")
        try:
            with urllib.request.urlopen(request, timeout=5) as response:
                token = response.read()
        except OSError as error:
            return self.send_error(HTTPStatus.BAD_GATEWAY, explain=f"Nextup gave no token: {error}")
        self.answer(token, {"Content-Type": "application/json", "Cache-Control": "no-store"})

    def answer(self, body: bytes, headers: dict[str, str]) -> None:
        self.send_response(HTTPStatus.OK)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    address = ("127.0.0.1", parser.parse_args().port)
    with ThreadingHTTPServer(address, partial(Handler, directory=SITE)) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
