"""Measures latency when the kernel lets only a part of the working set stay in memory.

python bench/page_cache.py CATALOGUE --events EVENTS.csv[:PREFIX] --cgroup FOLDER

FOLDER is an empty memory cgroup that this user may write to. The servers run in it.
"""

import argparse
import json
import os
import random
from pathlib import Path

import numpy as np
from harness import MIB, Client, Json, machine, server_bytes
from load import Load
from workload import Workload, add_workload_options, indexed

SHARES = (2.0, 0.5, 0.1)
BODIES = 50_000


def limit(cgroup: Path, size: int) -> None:
    newer = cgroup / "memory.max"
    (newer if newer.exists() else cgroup / "memory.limit_in_bytes").write_text(str(size))


def evict(folder: Path) -> None:
    """A page counts against the cgroup that read it first."""
    os.sync()
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def latencies(work: Workload, load: Load, address: str) -> Json:
    """One request at a time. Items at random read all of the index, and real histories a part."""
    items = random.Random(0).choices(work.ids, k=BODIES)
    cases: dict[str, list[Json]] = {
        "model, any item": [{"history": [item], "strategy": "model"} for item in items],
        "auto, any item": [{"history": [item]} for item in items],
        "auto, real history": [{"history": history} for history in work.sample(BODIES)],
    }
    figures = {}
    for name, bodies in cases.items():
        file = load.file_of(bodies)
        # The first turn fills the cache. Reversed, the file gives the second other items.
        load.turn(address, file, load.seconds, connections=2)
        millis = load.turn(address, load.file_of(bodies[::-1]), load.seconds, connections=1)[
            "millis"
        ]
        figures[name] = {f"p{q}_ms": round(float(np.percentile(millis, q)), 2) for q in (50, 99)}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_workload_options(parser)
    parser.add_argument("--cgroup", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=5, help="of each turn under load")
    options = parser.parse_args()

    joining = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(options.cgroup / "cgroup.procs")]
    with indexed(options) as work:
        load = Load(options.binary.with_name("nextup-bench"), work.scratch, options.seconds)
        with work.nextup.serve_when_ready() as address:
            working_set = Client(address).call("GET", "/v1/admin/status")["memory"][
                "working_set_bytes"
            ]
            latencies(work, Load(load.tool, load.scratch, load.seconds / 20), address)
            held = server_bytes()
        figures: Json = {"machine": machine(), "working_set_mib": working_set // MIB}
        for share in SHARES:
            limit(options.cgroup, held + int(share * working_set))
            evict(work.nextup.data_dir)
            with work.nextup.serve_when_ready(prefix=joining) as address:
                figures[str(share)] = latencies(work, load, address)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
