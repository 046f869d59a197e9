"""Imports, indexes and evaluates a large log, with a crawler in it, under one memory budget.

python bench/events.py 10000000 --crawler 200000
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from harness import MIB, Client, Json, Nextup, add_common_options, machine, measured
from synthetic import CRAWLER, write_catalogue, write_events, write_table

WIDTH = 64


def run(options: argparse.Namespace, folder: Path) -> Json:
    catalogue, table, log = (folder / name for name in ("items.jsonl", "table", "events.csv"))
    write_catalogue(catalogue, options.items, None)
    write_events(log, write_table(table, options.items, WIDTH), options.events, options.crawler)
    nextup = Nextup(options.binary, folder / "data", options.budget)
    nextup.run("import", "items", catalogue)

    phases: Json = {}
    with measured(phases, "import") as phase:
        phase["added"] = nextup.run("import", "events", log)["added"]
    plan = nextup.run("plan", "--model", table)
    with measured(phases, "index") as phase:
        phase["stage_seconds"] = nextup.run("reindex", "--model", table)["stage_seconds"]
    disk = sum(path.stat().st_size for path in nextup.data_dir.rglob("*"))
    with measured(phases, "evaluate") as phase:
        phase["users"] = nextup.run("evaluate")["users"]
    with nextup.serve() as address:
        client = Client(address)
        with measured(phases, "recommend_for_crawler"):
            client.call("POST", "/v1/recommend", {"user": CRAWLER})
        with measured(phases, "erase_crawler") as phase:
            phase["events"] = client.call("DELETE", f"/v1/users/{CRAWLER}")["events_deleted"]
    with measured(phases, "evaluate_without_crawler") as phase:
        phase["users"] = nextup.run("evaluate")["users"]

    peaks = {name: phase["peak_mib"] for name, phase in phases.items()}
    return phases | {
        "peak_mib": max(peaks.values()),
        "planned_peak_mib": plan["peak_memory_bytes"] / MIB,
        "disk_mib": disk // MIB,
        "planned_disk_mib": plan["disk"]["total_bytes"] // MIB,
        "evaluate_peak_with_over_without_crawler": round(
            peaks["evaluate"] / peaks["evaluate_without_crawler"], 2
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=int)
    parser.add_argument("--crawler", type=int, default=200_000, help="how many are one user's")
    parser.add_argument("--items", type=int, default=100_000)
    add_common_options(parser)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        figures = run(options, Path(folder))
    print(json.dumps({"machine": machine(), "budget": options.budget} | figures, indent=2))
    if figures["peak_mib"] > figures["planned_peak_mib"]:
        sys.exit("it took more than the budget")


if __name__ == "__main__":
    main()
