"""Runs the program as a user would: commands in a folder, and servers on loopback."""

import json
import os
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("NEXTUP_PROGRAM", ROOT / "target/debug/nextup")).resolve()
FILMS = ROOT / "server/assets/films.jsonl"
ADMIN_KEY = "test-admin-key"
# Its token states are one-hot over red, green, blue, find and thing.
TINY_ENCODER = [
    *("--model", ROOT / "tests/fixtures/tiny-encoder"),
    *("--pooling", "mean", "--max-tokens", "16"),
]
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def eventually(check, seconds=60):
    """The first true result of `check`."""
    deadline, pause = time.monotonic() + seconds, 0.05
    while not (result := check()):
        assert time.monotonic() < deadline, f"{check} is still {result!r} after {seconds} s"
        time.sleep(pause)
        # Each look takes the cores from the work that is awaited.
        pause = min(pause * 1.2, 0.25)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Shop:
    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("NEXTUP_", "AWS_"))
        }
        self.environment = inherited | {"NEXTUP_ADMIN_KEY": ADMIN_KEY, "NEXTUP_DEVICE": "cpu"}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            process.kill()
            process.wait()

    def write_lines(self, name, rows):
        (self.folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    def run(self, *arguments):
        """What a command that must succeed writes to stdout."""
        process = self.start(*arguments, stdout=subprocess.PIPE)
        output, _ = process.communicate()
        assert process.returncode == 0, f"nextup {arguments} failed"
        return output

    def start(self, *arguments, **options):
        command = [PROGRAM, *map(str, arguments)]
        options = {"cwd": self.folder, "env": self.environment, "text": True} | options
        self.processes.append(subprocess.Popen(command, **options))
        return self.processes[-1]

    def serve(self, *arguments, command="serve", **options):
        listen = [] if "--listen" in arguments else ["--listen", "127.0.0.1:0"]
        process = self.start(
            command, "--json", *listen, *arguments, stdout=subprocess.PIPE, **options
        )
        line = process.stdout.readline()
        assert line, "the server did not start"
        return Server(process, json.loads(line)["url"])


class Server:
    def __init__(self, process, url):
        self.process = process
        self.url = url

    def call(self, method, path, body=None):
        """The status and the body, parsed if it is JSON."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {ADMIN_KEY}", "Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            response = DIRECT.open(request, timeout=130)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            text = response.read().decode()
            is_json = "json" in response.headers.get("Content-Type", "")
            return response.status, json.loads(text) if is_json else text

    def ok(self, method, path, body=None):
        status, answer = self.call(method, path, body)
        assert status in (200, 202), f"{method} {path}: {status} {answer}"
        return answer

    def ready(self):
        eventually(lambda: self.call("GET", "/readyz")[0] == 200, seconds=180)
        return self
