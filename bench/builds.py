"""Compares what a request costs in two builds, each with a data dir that it has made itself.

python bench/builds.py FOLDER --baseline PROGRAM     with items.jsonl, and events.csv or .csv.gz
"""

import argparse
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from harness import Json, Nextup, add_common_options, machine
from load import Load
from logs import index, sample_histories

STRATEGIES = ("auto", "model")


def run(options: argparse.Namespace, scratch: Path) -> Json:
    histories = sample_histories(options.folder, 5000, 20)
    with ExitStack() as servers:
        cases = {}
        for build in ("baseline", "binary"):
            nextup = Nextup(getattr(options, build), scratch / build, options.budget)
            index(nextup, options.folder)
            address = servers.enter_context(nextup.serve_when_ready())
            for strategy in STRATEGIES:
                bodies = [{"history": history, "strategy": strategy} for history in histories]
                cases[f"{strategy} {build}"] = (address, bodies)
        load = Load(
            options.binary.with_name("nextup-bench"), scratch, options.seconds, options.rounds
        )
        # The turns that are compared follow one another.
        rates = load.rates(dict(sorted(cases.items())))
    costs = {
        name: round(rates[f"{name} baseline"] / rates[f"{name} binary"], 2) for name in STRATEGIES
    }
    return {"per_second": rates, "cost_over_baseline": costs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--baseline", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=0.5, help="of each turn under load")
    parser.add_argument("--rounds", type=int, default=25)
    add_common_options(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        print(json.dumps({"machine": machine()} | run(options, Path(scratch)), indent=2))


if __name__ == "__main__":
    main()
