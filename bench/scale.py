"""Imports, indexes, serves, reprices and re-indexes a large catalogue under one memory budget.

python bench/scale.py 15000 150000 1500000             a table bundle; ratios are to the last size
python bench/scale.py 1500000 --titles TITLES.jsonl.gz    the real encoder
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import (
    MIB,
    Client,
    Json,
    Nextup,
    add_common_options,
    machine,
    measured,
    paced,
    recall_at_10,
)
from synthetic import item_id, write_catalogue, write_table

LOAD_PAUSE = 0.02
LEAST_RECALL = 0.95
PHASES = ("import", "index", "reprice_under_load", "reindex_under_load")


def restart_seconds(nextup: Nextup) -> float:
    started = time.perf_counter()
    with nextup.serve() as address:
        Client(address).call("POST", "/v1/recommend", {"history": [item_id(0)]})
        return time.perf_counter() - started


def summary(job: Json) -> Json:
    keys = ("items_encoded", "items_reused", "peak_memory_bytes", "stage_seconds", "sizes")
    return {key: job[key] for key in keys}


def change_under_load(
    nextup: Nextup, options: argparse.Namespace, items: int, repriced: Path, into: Json
) -> None:
    rng, text, full = random.Random(1), bool(options.titles), not options.inherit

    def query() -> Json:
        return {"history": [item_id(rng.randrange(items)) for _ in range(rng.randint(1, 5))]}

    with nextup.serve() as address:
        admin, reader, writer = Client(address), Client(address), Client(address)

        def recommend() -> None:
            # Text queries make the server hold its own copy of the model.
            body = {"text": "red wool scarf"} if text and rng.random() < 0.05 else query()
            page = reader.call("POST", "/v1/recommend", body | {"fields": ["price"]})["items"]
            assert len(page) == 10

        def write() -> None:
            writer.call("PATCH", f"/v1/items/{item_id(1)}", {"stock": rng.randrange(1000)})

        with (
            measured(into, "reprice_under_load") as phase,
            paced(phase, "requests", recommend, LOAD_PAUSE),
            paced(phase, "other_writes", write, 0.05),
        ):
            assert nextup.run("import", "items", repriced)["replaced"] == items
        with (
            measured(into, "reindex_under_load") as phase,
            paced(phase, "requests", recommend, LOAD_PAUSE),
        ):
            # With that many changes the server queues a job by itself, which inherits the graph.
            time.sleep(1)
            admin.wait_for_job(admin.call("GET", "/v1/admin/jobs")["jobs"][0]["id"])
            job = admin.call("POST", "/v1/admin/reindex", {"full": full})
            phase["job"] = summary(admin.wait_for_job(job["id"]))
        assert admin.call("GET", "/v1/admin/status")["generation"] == job["id"]
        into["ef"] = admin.call("GET", "/v1/admin/generations")["generations"][0]["ef"]
        into["recall_at_10"] = recall_at_10(admin, (query() for _ in range(options.queries)))


def run(options: argparse.Namespace, items: int, folder: Path) -> tuple[Nextup, Json]:
    catalogue, repriced, table = (folder / name for name in ("a.jsonl", "b.jsonl", "table"))
    write_catalogue(catalogue, items, options.titles)
    write_catalogue(repriced, items, options.titles, markup=1.1)
    model: list[str | Path] = [] if options.titles else ["--model", table]
    if model:
        write_table(table, items, options.width)

    nextup = Nextup(options.binary, folder / "data", options.budget)
    figures: Json = {"items": items}
    with measured(figures, "import"):
        nextup.run("import", "items", catalogue)
    plan = nextup.run("plan", *model)
    with measured(figures, "index") as phase:
        phase["job"] = summary(nextup.run("reindex", *model))
    change_under_load(nextup, options, items, repriced, figures)

    files = (path.stat() for path in nextup.data_dir.rglob("*"))
    figures["disk_mib"] = sum({file.st_ino: file.st_size for file in files}.values()) // MIB
    figures["planned_disk_mib"] = plan["disk"]["total_bytes"] // MIB
    figures["planned_peak_mib"] = plan["peak_memory_bytes"] / MIB
    figures["peak_mib"] = max(figures[phase]["peak_mib"] for phase in PHASES)
    print(json.dumps(figures), file=sys.stderr)
    return nextup, figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="+")
    parser.add_argument("--width", type=int, default=384, help="of the table")
    parser.add_argument("--titles", type=Path, help="gzipped JSON Lines with a title field")
    parser.add_argument("--inherit", action="store_true", help="keep the graph when re-indexing")
    parser.add_argument("--queries", type=int, default=300, help="for the recall")
    parser.add_argument("--restarts", type=int, default=15)
    add_common_options(parser)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=options.scratch) as root:
        runs = [run(options, size, Path(tempfile.mkdtemp(dir=root))) for size in options.sizes]
        # The sizes take turns, so that a busy moment hits them alike.
        rounds = [[restart_seconds(nextup) for nextup, _ in runs] for _ in range(options.restarts)]
    results = [figures for _, figures in runs]
    for figures, seconds in zip(results, zip(*rounds, strict=True), strict=True):
        figures["restart_ms"] = round(statistics.median(seconds) * 1000, 1)
        figures["index_seconds"] = figures["index"]["seconds"]
    for figures in results[:-1]:
        keys = ("items", "peak_mib", "index_seconds", "restart_ms")
        figures["last_over_this"] = {key: round(results[-1][key] / figures[key], 2) for key in keys}
    print(json.dumps({"machine": machine(), "budget": options.budget, "runs": results}, indent=2))
    for figures in results:
        if figures["peak_mib"] > figures["planned_peak_mib"]:
            sys.exit(f"{figures['items']} items took more than the budget")
        if figures["recall_at_10"] < LEAST_RECALL:
            sys.exit(f"recall at {figures['items']} items is under {LEAST_RECALL}")


if __name__ == "__main__":
    main()
