"""Trains the sequence model alone: its accuracy, its speed beside PyTorch, and its memory.

python bench/passes.py --data FOLDER...      each with items.jsonl, and events.csv or events.csv.gz
python bench/passes.py --items 1500000 --events 2000000     a made-up log, and ten times that
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import CORES, MIB, Json, Nextup, add_common_options, machine, measured
from logs import events_file, rows_by_user
from numpy.typing import NDArray
from synthetic import BLOCK, MEAN_HISTORY, USUAL_WIDTH

# A user's last like is for the test, and the one before it for validation.
HELD_OUT = 2


def write_log(folder: Path, likes: NDArray[np.int64], lengths: NDArray[np.int64]) -> None:
    likes.astype("<u4").tofile(folder / "likes.u32")
    lengths.cumsum().astype("<u8").tofile(folder / "ends.u64")


def train(options: argparse.Namespace, log: Path, items: int, folder: Path, *more: str) -> Json:
    """The times include validation and checkpoints, and the CPU's also the export."""
    limits = ["--bytes", str(options.trainer_mib * MIB), "--threads", str(options.threads)]
    command = [options.binary.with_name("nextup-bench"), "passes", log, str(items), folder]
    figures: Json = {}
    before = os.times()
    with measured(figures, "run"):
        lines = subprocess.check_output([*command, *limits, *more]).splitlines()
    after, passes = os.times(), [json.loads(line) for line in lines]
    cpu = (
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    return {
        "passes": len(passes),
        "best": [line["pass"] for line in passes if line["pass"]["is_best"]][-1],
        "pass_seconds": round(sum(line["seconds"] for line in passes) / len(passes), 2),
        "pass_cpu_seconds": round(cpu / len(passes), 2),
        **figures["run"],
    }


def on_real_data(options: argparse.Namespace, data: Path, scratch: Path) -> Json:
    import torch
    from sequence_peer import Peer

    nextup = Nextup(options.binary, scratch / "data", options.budget)
    nextup.run("import", "items", data / "items.jsonl")
    nextup.run("reindex")
    (scratch / "content.f32").symlink_to(nextup.data_dir / "generations/1/index/vectors.f32")
    lines = (data / "items.jsonl").read_bytes().splitlines()
    rows = {json.loads(line)["id"]: row for row, line in enumerate(lines)}
    users = [user for user in rows_by_user(events_file(data)).values() if len(user) > HELD_OUT]
    histories = [np.array([rows[event["item"]] for event in user]) for user in users]
    write_log(scratch, np.concatenate(histories), np.array([len(user) for user in users]))
    figures = train(options, scratch, len(rows), scratch / "state")

    torch.set_num_threads(options.threads)
    peer = Peer(np.fromfile(scratch / "content.f32", np.float32).reshape(len(rows), -1))
    known = [history[:-HELD_OUT] for history in histories]
    # The first pass also loads and warms up PyTorch's kernels.
    peer.train_once(known[: len(known) // 50])
    started, started_cpu = time.perf_counter(), time.process_time()
    figures["pytorch"] = {
        "first_loss": round(peer.train_once(known), 2),
        "pass_seconds": round(time.perf_counter() - started, 2),
        "pass_cpu_seconds": round(time.process_time() - started_cpu, 2),
    }
    return figures | {"test_ndcg": round(peer.ndcg(scratch / "state/bundle", histories), 4)}


def on_made_up_data(options: argparse.Namespace, scratch: Path) -> Json:
    """Items are drawn evenly, so that as many as possible have a row of their own."""
    rng, figures = np.random.default_rng(0), {}
    with (scratch / "content.f32").open("wb") as file:
        for start in range(0, options.items, BLOCK):
            shape = (min(BLOCK, options.items - start), USUAL_WIDTH)
            (rng.random(shape, np.float32) - 0.5).tofile(file)
    for events in (options.events, 10 * options.events):
        lengths = rng.geometric(1 / MEAN_HISTORY, events // MEAN_HISTORY) + 1 + HELD_OUT
        write_log(scratch, rng.integers(options.items, size=lengths.sum()), lengths)
        with tempfile.TemporaryDirectory(dir=scratch) as state:
            figures[f"{events} events"] = train(
                options, scratch, options.items, Path(state), "--passes=1"
            )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, nargs="+", default=[])
    parser.add_argument("--items", type=int, help="of the made-up catalogue")
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--threads", type=int, default=CORES)
    parser.add_argument("--trainer-mib", type=int, default=200, help="the trainer's own budget")
    add_common_options(parser)
    options = parser.parse_args()

    figures: Json = {"machine": machine(), "threads": options.threads}
    for data in options.data:
        with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
            figures[data.name] = on_real_data(options, data, Path(scratch))
    if options.items:
        with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
            figures["made up"] = on_made_up_data(options, Path(scratch))
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
