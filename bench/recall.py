"""Indexes a catalogue with the default model, and measures recall@10 against exact search.

python bench/recall.py CATALOGUE [--events EVENTS.csv --id-prefix P]
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from harness import Client, Json, Nextup, add_common_options, machine, measured, recall_at_10
from logs import rows_by_user


def real_histories(events: Path, prefix: str, known: set[str]) -> list[list[str]]:
    named = ([prefix + row["item"] for row in rows] for rows in rows_by_user(events).values())
    histories = ([item for item in history if item in known] for history in named)
    return [history for history in histories if history]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogue", type=Path)
    parser.add_argument("--events", type=Path, help="a CSV of user and item, oldest first")
    parser.add_argument("--id-prefix", default="", help="what the catalogue puts before its items")
    parser.add_argument("--queries", type=int, default=1000)
    parser.add_argument("--data-dir", type=Path, help="keep it, so that a later run reuses vectors")
    add_common_options(parser)
    options = parser.parse_args()

    rng = random.Random(0)
    figures: Json = {"machine": machine(), "budget": options.budget}
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        nextup = Nextup(options.binary, options.data_dir or Path(folder), options.budget)
        with measured(figures, "import"):
            nextup.run("import", "items", options.catalogue)
        with measured(figures, "index") as index:
            index["job"] = nextup.run("reindex")
        ids = [item["id"] for item in nextup.export("items")]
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
