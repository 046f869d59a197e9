"""Builds and searches Nextup's index beside FAISS HNSW, usearch and plain hnsw_rs.

python bench/search.py CATALOGUE --events EVENTS.csv[:PREFIX] [--plot FILE.svg]
"""

import argparse
import json
import math
import statistics
from contextlib import ExitStack
from pathlib import Path

import matplotlib.figure
import numpy as np
from harness import Json, machine
from indexes import Search, by_faiss, by_usearch, native
from workload import Truth, add_workload_options, indexed

BEAMS = (20, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048)
RECALLS = (0.98, 0.99)
ENOUGH_RECALL = 0.993
ROUNDS = 3
# Beam, recall, queries a second.
Curve = list[tuple[int, float, float]]


def curves(searches: dict[str, Search], truth: Truth) -> dict[str, Curve]:
    """The indexes take turns, so that a busy moment hits them alike."""
    found: dict[str, Curve] = {name: [] for name in searches}
    for ef in BEAMS:
        names = [name for name, curve in found.items() if not curve or curve[-1][1] < ENOUGH_RECALL]
        rounds = [{name: searches[name](ef) for name in names} for _ in range(ROUNDS)]
        for name in names:
            seconds = statistics.median(each[name][0] for each in rounds)
            recall = truth.recall(rounds[0][name][1])
            found[name].append((ef, recall, round(len(truth.queries) / seconds, 1)))
    return found


def rate_at(curve: Curve, recall: float) -> float | None:
    """Between the two beams around that recall, on a log scale. None if no beam reaches it."""
    reached = next((at for at, point in enumerate(curve) if point[1] >= recall), None)
    if reached is None:
        return None
    around = curve[max(reached - 1, 0) : reached + 1]
    return math.exp(np.interp(recall, [p[1] for p in around], [math.log(p[2]) for p in around]))


def plot(found: dict[str, Curve], path: Path) -> None:
    figure = matplotlib.figure.Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, curve in found.items():
        axes.semilogy([p[1] for p in curve], [p[2] for p in curve], marker="o", ms=4, label=name)
    axes.set(xlabel="recall@10", ylabel="queries a second, one thread", xlim=(0.9, 1))
    axes.grid(which="both", alpha=0.25)
    axes.legend()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_workload_options(parser)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()

    tool = options.binary.with_name("nextup-bench")
    with indexed(options) as work, ExitStack() as children:
        queries = np.stack([work.query(history) for history in work.sample(options.queries)])
        built = {
            "Nextup": children.enter_context(native(tool, "nextup", work, queries)),
            "FAISS": by_faiss(work.vectors, queries),
            "usearch": by_usearch(work.vectors, queries),
            "hnsw_rs": children.enter_context(native(tool, "hnsw-rs", work, queries)),
        }
        searches = {name: search for name, (_, search) in built.items()}
        found = curves(searches, Truth(work.vectors, queries))

    figures: Json = {"machine": machine(), "items": len(work.ids)}
    for name, (seconds, _) in built.items():
        figures[name] = {
            "build_seconds": round(seconds, 1),
            "our_build_over_this": round(built["Nextup"][0] / seconds, 2),
            "curve": found[name],
        }
        for recall in RECALLS:
            ours, theirs = rate_at(found["Nextup"], recall), rate_at(found[name], recall)
            figures[name][f"at_{recall}"] = theirs and {
                "per_second": round(theirs),
                "ours_over_this": ours and round(ours / theirs, 2),
            }
    print(json.dumps(figures, indent=2))
    if options.plot:
        plot(found, options.plot)


if __name__ == "__main__":
    main()
