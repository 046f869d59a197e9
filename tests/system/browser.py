"""Headless Chromium, in a tab that notes errors and where its requests go."""

import contextlib
import http.server
import mimetypes
import os
import re
import shutil
import threading
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

NAMES = ["chromium", "chromium-browser", "google-chrome"]
# Chromium takes this name for loopback, without trusting it as it does that address.
PLAIN_HOST = "console.test"
FLAGS = [
    # An emulated GPU is slower than none.
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PICTURE = b'<svg xmlns="http://www.w3.org/2000/svg" width="8" height="6"><circle r="5"/></svg>'
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}

expect.set_options(timeout=30_000)


@contextlib.contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, NAMES)), None)
    assert program, f"none of {NAMES} is on PATH"
    with sync_playwright() as playwright:
        # Playwright passes --no-sandbox unless it is told otherwise, and only root needs that.
        browser = playwright.chromium.launch(
            executable_path=program, args=FLAGS, chromium_sandbox=os.geteuid() != 0
        )
        yield browser
        browser.close()


class Tab:
    def __init__(self, browser, **options):
        self.context = browser.new_context(reduced_motion="reduce", **options)
        self.page = self.context.new_page()
        self.errors = []
        self.requests = []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", self.note_message)
        self.page.on("request", lambda request: self.requests.append(request.url))

    def note_message(self, message):
        if message.type in ("error", "warning"):
            self.errors.append(f"{message.text} at {message.location['url']}")

    def errors_beyond(self, statuses):
        """Chromium logs every refused request, also one that the page expects."""
        expected = [f"Failed to load resource: .* status of {status}" for status in statuses]
        return [error for error in self.errors if not any(re.match(e, error) for e in expected)]

    def origins(self):
        addresses = [urlsplit(url) for url in self.requests if not url.startswith("data:")]
        return {f"{address.scheme}://{address.netloc}" for address in addresses}


class PictureHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.headers_seen.append(self.headers)
        self.send_response(200)
        self.send_header("Content-Type", "image/svg+xml")
        self.end_headers()
        self.wfile.write(b"not a picture" if "broken" in self.path else PICTURE)

    def log_message(self, *_):
        pass


class PageHandler(PictureHandler):
    """Serves the server's `files` by their paths, under its `policy`. All else is a picture."""

    def do_GET(self):
        text = self.server.files.get(self.path)
        if text is None:
            return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Type", f"{mimetypes.guess_type(self.path)[0]}; charset=utf-8")
        self.send_header("Content-Security-Policy", self.server.policy)
        self.end_headers()
        self.wfile.write(text.encode())


@contextlib.contextmanager
def picture_server(handler=PictureHandler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.headers_seen = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)
