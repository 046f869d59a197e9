"""Trains a sequence model on a made-up log while the server answers, under one memory budget.

python bench/training_at_scale.py 1500000 2000000
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

from harness import MIB, Client, Json, Nextup, add_common_options, machine, measured, paced
from synthetic import item_id, write_catalogue, write_events, write_table

LOAD_PAUSE = 0.02


def run(options: argparse.Namespace, folder: Path) -> Json:
    catalogue, table, log = (folder / name for name in ("items.jsonl", "table", "events.csv"))
    write_catalogue(catalogue, options.items, None)
    write_events(log, write_table(table, options.items, options.width), options.events)
    nextup = Nextup(options.binary, folder / "data", options.budget)
    nextup.run("import", "items", catalogue)
    nextup.run("import", "events", log)
    nextup.run("reindex", "--model", table)

    figures: Json = {"planned_peak_mib": nextup.run("plan")["peak_memory_bytes"] / MIB}
    rng = random.Random(0)
    with nextup.serve_when_ready() as address:
        admin, reader = Client(address), Client(address)

        def recommend() -> None:
            history = [item_id(rng.randrange(options.items)) for _ in range(5)]
            reader.call("POST", "/v1/recommend", {"history": history})

        with measured(figures, "train") as phase, paced(phase, "requests", recommend, LOAD_PAUSE):
            job = admin.wait_for_job(admin.call("POST", "/v1/admin/train", {"force": True})["id"])
            training = job["training"]
            phase |= {"stage_seconds": job["stage_seconds"], "verdict": training["verdict"]}
            phase["passes"] = len(training["passes"])
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("items", type=int)
    parser.add_argument("events", type=int)
    parser.add_argument("--width", type=int, default=32, help="of the content vectors")
    add_common_options(parser)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        figures = run(options, Path(folder))
    print(json.dumps({"machine": machine(), "budget": options.budget} | figures, indent=2))
    if figures["train"]["peak_mib"] > figures["planned_peak_mib"]:
        sys.exit("it took more than the budget")


if __name__ == "__main__":
    main()
