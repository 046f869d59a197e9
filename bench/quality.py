"""Measures NDCG@10 with no settings: from outside over HTTP, and with `nextup evaluate`.

python bench/quality.py FOLDER...     each with items.jsonl, and events.csv or events.csv.gz
"""

import argparse
import csv
import json
import math
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import Client, Json, Nextup, add_common_options, machine, measured
from logs import AS_IN_PAPERS, Row, events_file, rows_by_user

BATCH = 100
FEWEST_EVENTS = 3


def write_without_last_two(path: Path, users: list[list[Row]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, users[0][0].keys())
        writer.writeheader()
        for rows in users:
            writer.writerows(rows[:-2] if len(rows) >= FEWEST_EVENTS else rows)


def accuracy(client: Client, histories: list[list[str]], fields: Json | None = None) -> Json:
    """Asks with all but the last item of each history, and looks for that one."""
    places = []
    for start in range(0, len(histories), BATCH):
        some = histories[start : start + BATCH]
        requests = [{"history": history[:-1]} | (fields or {}) for history in some]
        answers = client.call("POST", "/v1/recommend/batch", {"requests": requests})["responses"]
        for history, answer in zip(some, answers, strict=True):
            page = [item["id"] for item in answer["items"]]
            places += [page.index(history[-1])] if history[-1] in page else []
    return {
        "users": len(histories),
        "recall": round(len(places) / len(histories), 4),
        "ndcg": round(sum(1 / math.log2(place + 2) for place in places) / len(histories), 4),
    }


def run(nextup: Nextup, data: Path, scratch: Path) -> Json:
    figures: Json = {}
    users = list(rows_by_user(events_file(data)).values())
    write_without_last_two(scratch / "known.csv", users)
    nextup.run("import", "items", data / "items.jsonl")
    nextup.run("import", "events", scratch / "known.csv", *AS_IN_PAPERS)
    with measured(figures, "index") as phase:
        job = nextup.run("reindex")
        phase |= {"stage_seconds": job["stage_seconds"], "tuning": job["tuning"]}
    histories = [[row["item"] for row in rows] for rows in users if len(rows) >= FEWEST_EVENTS]
    with nextup.serve() as address, measured(figures, "http") as phase:
        phase |= accuracy(Client(address), histories)

    nextup.run("import", "events", events_file(data), *AS_IN_PAPERS)
    with measured(figures, "evaluate") as phase:
        phase |= nextup.run("evaluate")
    return figures


def run_on_folders(description: str, measure: Callable[[Nextup, Path, Path], Json]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folders", type=Path, nargs="+")
    add_common_options(parser)
    options = parser.parse_args()

    figures: Json = {"machine": machine(), "budget": options.budget}
    for data in options.folders:
        with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
            nextup = Nextup(options.binary, Path(scratch) / "data", options.budget)
            figures[data.name] = measure(nextup, data, Path(scratch))
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    run_on_folders(__doc__, run)
