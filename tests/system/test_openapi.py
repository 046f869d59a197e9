"""Schemathesis against the document that the server gives of itself."""

import subprocess
import sys

from shop import ADMIN_KEY, TINY_ENCODER

# A request that fits the schema may still be refused: a filter must name attributes that the
# catalogue has, and some fields exclude each other.
UNFITTING_CHECKS = "positive_data_acceptance"


def test_no_request_breaks_the_server_or_its_document(shop):
    items = [{"id": f"mug-{n}", "title": "blue thing", "price": n} for n in range(1, 30)]
    events = [{"user": "u-17", "item": item["id"], "basket": 1} for item in items[:5]]
    shop.run("import", "items", shop.write_lines("items.jsonl", items))
    shop.run("import", "events", shop.write_lines("events.jsonl", events))
    shop.run("reindex", *TINY_ENCODER)
    shop.run("reindex")
    # With no worker, no generated model name is ever fetched.
    server = shop.serve("--no-worker").ready()
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {ADMIN_KEY}", "--no-color"),
        *("--checks", "all", "--exclude-checks", UNFITTING_CHECKS),
        *("--seed", "1", "--max-examples", "20", "--suppress-health-check", "all"),
    ]
    assert subprocess.run(command, cwd=shop.folder).returncode == 0
    assert server.ok("GET", "/readyz")["status"] == "ready"
