"""Serves mixed requests at half of the peak rate, beside events, item changes and re-indexes.

python bench/soak.py CATALOGUE --events EVENTS.csv[:PREFIX] --filter JSON

It fails on any error, if no job has run, and if the server's memory grows.
"""

import argparse
import itertools
import json
import random
import statistics
import sys
import time
from collections import Counter
from urllib.parse import quote

import numpy as np
from harness import MIB, Client, Json, machine, measured, paced, server_bytes
from load import Load
from workload import Workload, add_workload_options, indexed

BODIES = 20_000
EVENTS_A_SECOND = 50
CHANGES_A_SECOND = 5
TURNS_PER_REINDEX = 10
# Of a turn's time. The peak rate is measured for so long before each.
PEAK_SHARE = 0.03
# Of the memory in the last quarter of the run, over that in the second.
MOST_GROWTH = 1.1
SLACK_MIB = 4


def requests(work: Workload, condition: Json) -> list[Json]:
    rng = random.Random(0)
    bodies: list[Json] = []
    for history in work.sample(BODIES // 4):
        bodies += [
            {"history": history},
            {"history": history, "filter": condition, "fields": ["title"]},
            {"history": [rng.choice(work.ids)], "strategy": "model"},
            {"user": f"user-{rng.randrange(len(work.histories))}"},
        ]
    return bodies


class Writer:
    """What a living site sends."""

    def __init__(self, work: Workload, address: str) -> None:
        self.work, self.rng, self.numbers = work, random.Random(1), itertools.count()
        self.events, self.items = Client(address), Client(address)

    def send_event(self) -> None:
        user = self.rng.randrange(2 * len(self.work.histories))
        item = self.rng.choice(self.rng.choice(self.work.histories))
        self.events.call("POST", "/v1/events", [{"user": f"user-{user}", "item": item}])

    def change_item(self) -> None:
        """Of ten changes, one adds an item, one deletes that again, and the rest set prices."""
        serial, step = divmod(next(self.numbers), 10)
        if step == 0:
            self.items.call(
                "PUT", "/v1/items", [{"id": f"new-{serial}", "title": f"Wool scarf {serial}"}]
            )
        elif step == 9:
            self.items.call("DELETE", f"/v1/items/new-{serial}")
        else:
            item = quote(self.rng.choice(self.work.ids), safe="")
            self.items.call("PATCH", f"/v1/items/{item}", {"price": self.rng.randrange(1000)})


def soak(work: Workload, load: Load, address: str, condition: Json, turns: int) -> Json:
    bodies, writer = load.file_of(requests(work, condition)), Writer(work, address)
    # New items have the server load its model, which is no growth.
    Client(address).call("POST", "/v1/recommend", {"text": "wool scarf"})
    figures: Json = {"turns": []}
    with (
        measured(figures, "all_processes"),
        paced(figures, "events", writer.send_event, 1 / EVENTS_A_SECOND),
        paced(figures, "changes", writer.change_item, 1 / CHANGES_A_SECOND),
    ):
        for number in range(turns):
            if number % TURNS_PER_REINDEX == 1:
                Client(address).call("POST", "/v1/admin/reindex", {})
            # A shared host's speed drifts by more than the half that is left free.
            peak = load.turn(address, bodies, load.seconds * PEAK_SHARE)["per_second"]
            turn = load.turn(address, bodies, load.seconds, f"--rate={peak / 2}")
            p50, p99 = np.percentile(turn["millis"], (50, 99)).round(1).tolist()
            mib = round(server_bytes() / MIB, 1)
            figures["turns"].append(
                {"per_second": round(turn["per_second"]), "p50_ms": p50, "p99_ms": p99, "mib": mib}
            )
            print(figures["turns"][-1], file=sys.stderr)
    return figures | {"jobs": outcomes_of_jobs(Client(address), work.first_job["id"])}


def outcomes_of_jobs(admin: Client, after: int) -> Counter[str]:
    """It waits for those that are under way."""
    while True:
        jobs = admin.call("GET", "/v1/admin/jobs?limit=100")["jobs"]
        if all(job["finished_at"] for job in jobs):
            return Counter(job["status"] for job in jobs if job["id"] > after)
        time.sleep(0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_workload_options(parser)
    parser.add_argument("--filter", type=json.loads, required=True)
    parser.add_argument("--turns", type=int, default=60)
    parser.add_argument("--seconds", type=float, default=60, help="of each turn")
    options = parser.parse_args()

    with indexed(options) as work, work.nextup.serve_when_ready() as address:
        load = Load(options.binary.with_name("nextup-bench"), work.scratch, options.seconds)
        figures = soak(work, load, address, options.filter, options.turns)
    quarters = np.array_split([turn["mib"] for turn in figures["turns"]], 4)
    early, late = (statistics.median(quarters[number]) for number in (1, 3))
    print(json.dumps({"machine": machine(), "mib": [early, late]} | figures, indent=2))
    if set(figures["jobs"]) != {"succeeded"}:
        sys.exit("a job has failed, or none has run")
    if late > MOST_GROWTH * early + SLACK_MIB:
        sys.exit(f"the server's memory grew from {early} to {late} MiB")


if __name__ == "__main__":
    main()
