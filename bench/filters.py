"""Measures recall@10 under filters that are unrelated to the query, and opposed to it.

python bench/filters.py --data FOLDER     with items.jsonl, and events.csv or events.csv.gz
python bench/filters.py --items 150000    a synthetic table and log
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import Client, Json, Nextup, add_common_options, machine, recall_at_10
from logs import AS_IN_PAPERS, events_file, rows_by_user
from synthetic import write_data_set

SHARES = (0.001, 0.01, 0.05, 0.2, 0.5)
LEAST_RECALL = 0.95


def add_attributes(nextup: Nextup, path: Path) -> dict[str, float]:
    """Gives each item a random `lot` and its `distance` from one item, as ranks from 0 to 1."""
    items = nextup.export("items")
    vectors = np.fromfile(nextup.data_dir / "generations/1/index/vectors.f32", np.float32)
    vectors = vectors.reshape(len(items), -1)
    distances = np.argsort(np.argsort(-(vectors @ vectors[0]))) / len(items)
    lots = np.random.default_rng(0).permutation(len(items)) / len(items)
    with path.open("w") as file:
        for item, lot, distance in zip(items, lots, distances, strict=True):
            file.write(json.dumps(item | {"lot": lot, "distance": distance}) + "\n")
    nextup.run("import", "items", path)
    return {item["id"]: distance for item, distance in zip(items, distances, strict=True)}


def run(options: argparse.Namespace, folder: Path) -> Json:
    data, model = options.data or folder, []
    if not options.data:
        write_data_set(data, options.items)
        model = ["--model", str(data / "table")]
    nextup = Nextup(options.binary, folder / "data", options.budget)
    nextup.run("import", "items", data / "items.jsonl")
    nextup.run("import", "events", events_file(data), *AS_IN_PAPERS)
    nextup.run("reindex", *model)
    distances = add_attributes(nextup, folder / "ranked.jsonl")
    nextup.run("reindex")

    histories = [[row["item"] for row in rows] for rows in rows_by_user(events_file(data)).values()]
    # The filter on `distance` passes the items farthest from where these histories end.
    near = sorted(histories, key=lambda history: distances[history[-1]])[: len(histories) // 20]
    rng = random.Random(0)
    kinds = {"unrelated": ("lot", histories), "opposed": ("distance", near)}
    with nextup.serve() as address:
        client = Client(address)

        def recall(strategy: str, attribute: str, share: float, among: list[list[str]]) -> float:
            rules = {"strategy": strategy, "filter": {attribute: {"$gte": 1 - share}}}
            asked = rng.choices(among, k=options.queries)
            return recall_at_10(client, (rules | {"history": history} for history in asked))

        return {
            f"{strategy}, {kind}": {s: recall(strategy, attribute, s, among) for s in SHARES}
            for strategy in ("model", "auto")
            for kind, (attribute, among) in kinds.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data", type=Path)
    source.add_argument("--items", type=int)
    parser.add_argument("--queries", type=int, default=200, help="for each figure")
    add_common_options(parser)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        recalls = run(options, Path(folder))
    print(json.dumps({"machine": machine(), "recall_at_10": recalls}, indent=2))
    if any(recall < LEAST_RECALL for row in recalls.values() for recall in row.values()):
        sys.exit(f"a recall is under {LEAST_RECALL}")


if __name__ == "__main__":
    main()
