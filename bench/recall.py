"""Indexes a catalogue with the default model, and measures recall@10 against exact search.

python bench/recall.py CATALOGUE [--events EVENTS.csv --id-prefix P]
"""

import argparse
import csv
import json
import random
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from harness import Client, Json, Nextup, machine, measured, recall_at_10


def real_histories(events: Path, prefix: str, known: set[str]) -> list[list[str]]:
    histories = defaultdict(list)
    with events.open(newline="") as file:
        for event in csv.DictReader(file):
            if (item := prefix + event["item"]) in known:
                histories[event["user"]].append(item)
    return list(histories.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogue", type=Path)
    parser.add_argument("--events", type=Path, help="a CSV of user and item, oldest first")
    parser.add_argument("--id-prefix", default="", help="what the catalogue puts before its items")
    parser.add_argument("--queries", type=int, default=1000)
    parser.add_argument("--data-dir", type=Path, help="keep it, so that a later run reuses vectors")
    parser.add_argument("--budget", default="512MiB")
    parser.add_argument("--binary", type=Path, default=Path("target/release/nextup"))
    parser.add_argument("--scratch", type=Path, default=Path("target"), help="not on tmpfs")
    options = parser.parse_args()

    rng = random.Random(0)
    figures: Json = {"machine": machine(), "budget": options.budget}
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        nextup = Nextup(options.binary, options.data_dir or Path(folder), options.budget)
        with measured(figures, "import"):
            nextup.run("import", "items", options.catalogue)
        with measured(figures, "index") as index:
            index["job"] = nextup.run("reindex")
        export = [options.binary, "export", "items", *nextup.settings]
        ids = [json.loads(line)["id"] for line in subprocess.check_output(export).splitlines()]
        kinds = {
            "one_item": [[item] for item in rng.choices(ids, k=options.queries)],
            "five_unrelated_items": [rng.choices(ids, k=5) for _ in range(options.queries)],
        }
        if options.events:
            kinds["real_histories"] = rng.choices(
                real_histories(options.events, options.id_prefix, set(ids)), k=options.queries
            )
        with nextup.serve() as address:
            client = Client(address)
            figures["ef"] = client.call("GET", "/v1/admin/generations")["generations"][0]["ef"]
            # Without the fallback, a history that matches no item is an error and not a hit.
            figures["recall_at_10"] = {
                kind: recall_at_10(client, ({"history": h, "fallback": False} for h in histories))
                for kind, histories in kinds.items()
            }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
