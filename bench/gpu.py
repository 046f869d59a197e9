"""Checks the CUDA path on this machine's card, then times it beside sentence-transformers at fp16.

python bench/gpu.py ITEMS.jsonl [--model FOLDER]

With the model in a folder and ORT_DYLIB_PATH set, it needs no network. With `--device cpu` it makes
the same checks of the CPU's provider and of --budget. It fails if a check does.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from encoders import TRANSFORMERS_MODEL, text_of, transformers_seconds
from harness import MIB, Json, Nextup, add_common_options, machine, measured, repeating
from numpy.typing import NDArray

# From each end, for the CPU to encode too.
COMPARED = 100
LEAST_COSINE = 0.999
HEAVY_OPERATORS = ("MatMul", "Gemm", "Attention", "Conv")


def read_texts(catalogue: Path, count: int) -> list[str]:
    """The catalogue's texts, as often as it takes. A number makes each one new."""
    texts = [text_of(json.loads(line)) for line in catalogue.read_text().splitlines()]
    return [f"{n // len(texts)} {t}" for n, t in zip(range(count), itertools.cycle(texts))]


def encode(nextup: Nextup, texts: list[str], flags: list[str]) -> tuple[Json, NDArray[np.float32]]:
    catalogue = nextup.data_dir.with_suffix(".jsonl")
    catalogue.write_text(
        "".join(json.dumps({"id": n, "title": t}) + "\n" for n, t in enumerate(texts))
    )
    nextup.run("import", "items", catalogue)
    job = nextup.run("reindex", "--whitening=off", *flags)
    file = nextup.data_dir / f"generations/{job['id']}/index/vectors.f32"
    return job, np.fromfile(file, np.float32).reshape(len(texts), -1)


@contextmanager
def measured_on_card(figures: Json, phase: str) -> Iterator[None]:
    """Goes by all that the cards hold, since in a container they name other process ids."""

    def used_mib() -> int:
        query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
        return sum(map(int, subprocess.check_output(query).split()))

    samples = [used_mib()]
    with repeating(lambda: samples.append(used_mib()), 0.02):
        yield
    figures[phase] = {"peak_mib": max(samples) - samples[0]}


def runs_the_graph(provider: str, operators: dict[str, list[str]]) -> bool:
    """Operators on shapes rightly stay on the CPU."""
    heavy = {p for p, kinds in operators.items() for k in kinds for h in HEAVY_OPERATORS if h in k}
    return heavy == {provider}


def examine(options: argparse.Namespace, folder: Path) -> Json:
    on_card, texts = options.device != "cpu", read_texts(options.catalogue, options.items)
    precision = options.precision or ("fp16" if on_card else "fp32")
    model = [f"--model={options.model}"] if options.model else []
    flags = [*model, f"--device={options.device}", f"--precision={precision}"]
    flags += [f"--gpu-memory-budget={options.gpu_budget_mib}MiB"] if on_card else []
    nextup, figures = Nextup(options.binary, folder / "device", options.budget), dict[str, Json]()

    with (measured_on_card if on_card else measured)(figures, "memory"):
        doctor = nextup.run("doctor", "--stress", *flags)
        job, vectors = encode(nextup, texts, flags)
    compared = sorted({*range(len(texts))[:COMPARED], *range(len(texts))[-COMPARED:]})
    on_cpu = Nextup(options.binary, folder / "cpu", options.budget)
    cpu_flags = [*model, "--device=cpu", "--precision=fp32"]
    _, reference = encode(on_cpu, [texts[row] for row in compared], cpu_flags)
    cosine = float(np.min(np.sum(vectors[compared] * reference, axis=1)))

    peak_mib, overflow = figures["memory"]["peak_mib"], doctor["overflow"]
    allowed_mib = options.gpu_budget_mib if on_card else doctor["budget_bytes"] / MIB
    provider = "CUDAExecutionProvider" if on_card else "CPUExecutionProvider"
    ours = job["stage_seconds"]["encode"]
    theirs = transformers_seconds(texts, options.model or TRANSFORMERS_MODEL, options.device)
    return {
        "machine": machine(),
        "device": f"{doctor['device']} ({doctor['device_reason']})",
        "precision": {"Nextup": precision, "peer": "fp16" if on_card else "fp32"},
        "operators": doctor["operators"],
        "least_cosine_to_cpu": cosine,
        "memory_mib": {"peak": peak_mib, "allowed": allowed_mib},
        "overflow": overflow,
        "texts_per_second": {
            "Nextup": round(len(texts) / ours),
            "peer": round(len(texts) / theirs),
        },
        "ours_over_theirs": round(theirs / ours, 2),
        "checks": {
            "the provider runs the graph": runs_the_graph(provider, doctor["operators"]),
            "vectors match the CPU's": cosine >= LEAST_COSINE,
            "memory stays within the budget": 0 < peak_mib <= allowed_mib,
            "a batch runs out of memory": overflow["split_batches"] > 0,
            "that batch is recovered": overflow["least_cosine"] >= LEAST_COSINE,
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogue", type=Path)
    parser.add_argument("--model", help="a sentence-transformers folder; by default Nextup's own")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--precision", choices=("fp32", "fp16"), help="by default the peer's")
    parser.add_argument("--gpu-budget-mib", type=int, default=2048)
    parser.add_argument("--items", type=int, default=200_000)
    add_common_options(parser)
    # CUDA's libraries take 1 GiB of a job's share.
    parser.set_defaults(budget="6GiB")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        figures = examine(options, Path(folder))
    print(json.dumps(figures, indent=2))
    if failed := [check for check, passed in figures["checks"].items() if not passed]:
        sys.exit(f"not so: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
