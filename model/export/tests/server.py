"""Serves a bundle with the real binary, and compares its scores with expected ones."""

import http.client
import json
import os
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from .support import ROOT, write_lines

BINARY = Path(os.environ.get("NEXTUP_BINARY", ROOT / "target/debug/nextup"))
REQUEST_KEYS = ("history", "user", "context", "text", "candidates")


@contextmanager
def serving(model, folder, items, *flags):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        settings = ["--data-dir", f"{scratch}/data", "--device", "cpu", "--json", *flags]
        catalogue = write_lines(Path(scratch, "items.jsonl"), items)
        subprocess.run([BINARY, "import", "items", catalogue, *settings], check=True)
        subprocess.run([BINARY, "reindex", "--model", model, *settings], check=True)
        command = [str(BINARY), "serve", "--listen", "127.0.0.1:0", "--no-worker", *settings]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout is not None
                address = json.loads(server.stdout.readline())["url"].removeprefix("http://")
                with closing(http.client.HTTPConnection(address, timeout=120)) as connection:
                    yield connection
            finally:
                server.terminate()


def assert_serves(bundle, items, cases):
    assert cases
    with serving(bundle, bundle.parent, items, "--whitening=off") as connection:
        for number, case in enumerate(cases, 1):
            request = {key: case[key] for key in REQUEST_KEYS if key in case}
            request |= {
                "strategy": "model",
                "exclude_seen": False,
                "limit": len(case["candidates"]),
            }
            connection.request("POST", "/v1/recommend", json.dumps(request))
            response = connection.getresponse()
            answer = json.load(response)
            assert response.status == 200, answer
            served = {item["id"]: item["score"] for item in answer["items"]}
            # ONCE's own `scores` come from bfloat16.
            scores = case.get("scores_float32", case["scores"])
            expected = dict(zip(case["candidates"], scores, strict=True))
            assert served == pytest.approx(expected, rel=1e-3, abs=1e-3), f"case {number}"
