"""Measures the host's side of encoding on a GPU, on the card of tests/null-cuda.

python bench/feeding.py ITEMS.jsonl [--baseline OLDER_NEXTUP]

That card computes nothing, so a job's pace on it is the most that the host can feed a real one. The
model is the default one with a last layer that gives only ones, which the card is told to return:
every check of a job runs, and passes. The script ends with the plain default model, whose results
are noise, and fails unless the job notices and encodes on the CPU.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from encoders import TRANSFORMERS_MODEL, WIDTH, text_of
from harness import MIB, Json, Nextup, add_common_options, machine, measured
from huggingface_hub import snapshot_download

NULL_CARD = Path(__file__).parents[1] / "tests/null-cuda/build"
CONTEXT_MIB = 500


def write_flat_model(folder: Path) -> Path:
    files = ["*.json", "model.safetensors"]
    shutil.copytree(snapshot_download(TRANSFORMERS_MODEL, allow_patterns=files), folder)
    modules = json.loads((folder / "modules.json").read_text())
    modules.insert(2, {"type": "sentence_transformers.models.Dense", "path": "flat"})
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "flat").mkdir()
    config = {"out_features": WIDTH, "activation_function": "torch.nn.Identity"}
    (folder / "flat/config.json").write_text(json.dumps(config))

    weight, bias = np.zeros((WIDTH, WIDTH), np.float32), np.ones(WIDTH, np.float32)
    ends = [weight.nbytes, weight.nbytes + bias.nbytes]
    tensors = {
        "linear.weight": {"dtype": "F32", "shape": weight.shape, "data_offsets": [0, ends[0]]},
        "linear.bias": {"dtype": "F32", "shape": bias.shape, "data_offsets": ends},
    }
    header = json.dumps(tensors).encode()
    content = len(header).to_bytes(8, "little") + header + weight.tobytes() + bias.tobytes()
    (folder / "flat/model.safetensors").write_bytes(content)
    return folder


def write_catalogue(file: Path, items: list[Json], copies: int) -> Path:
    """Each copy's titles get its number, so that all of them are encoded."""
    lines = (
        json.dumps(item | {"id": f"{item['id']}-{copy}", "title": f"{item.get('title')} {copy}"})
        for copy in range(copies)
        for item in items
    )
    file.write_text("\n".join(lines))
    return file


def run_job(options: argparse.Namespace, binary: Path, catalogue: Path, *flags: str) -> Json:
    """The job's report, with the card's own totals and the memory seen from outside."""
    with tempfile.TemporaryDirectory(dir=catalogue.parent) as folder:
        nextup, report = Nextup(binary, Path(folder, "data"), options.budget), Path(folder, "card")
        os.environ["NULL_CUDA_REPORT"] = str(report.resolve())
        nextup.run("import", "items", catalogue)
        figures: Json = {}
        with measured(figures, "host"):
            budget = f"--gpu-memory-budget={options.gpu_budget_mib}MiB"
            job = nextup.run("reindex", "--whitening=off", budget, *flags)
        return job | figures | {"card": json.loads(report.read_text().splitlines()[-1])}


def describe(once: list[Json], repeated: list[Json]) -> Json:
    """The pace is that of the further items, which leaves out loading the model."""
    job, card = once[0], once[0]["card"]
    seconds = [
        statistics.median(job["stage_seconds"]["encode"] for job in jobs)
        for jobs in (once, repeated)
    ]
    encoder = job["sizes"]["encoder"]
    return {
        "items_per_second": round(
            (repeated[0]["items"] - job["items"]) / max(seconds[1] - seconds[0], 1e-3)
        ),
        "encode_seconds": seconds,
        "padded_over_real_tokens": encoder.get("padded_tokens", 0) / encoder["tokens"] or None,
        "bytes_to_host_per_item": round(card["to_host"] / job["items"]),
        "gpu_mib": {"reported": job["peak_gpu_bytes"] // MIB, "held": card["peak"] // MIB},
        "host_peak_mib": repeated[0]["host"]["peak_mib"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("items", type=Path)
    parser.add_argument("--baseline", type=Path, help="a Nextup that does not check its card")
    parser.add_argument("--copies", type=int, default=8)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--gpu-budget-mib", type=int, default=2048)
    add_common_options(parser)
    parser.set_defaults(budget="6GiB")
    options = parser.parse_args()

    card = subprocess.check_output([NULL_CARD, options.scratch / "tmp/null-cuda"], text=True)
    os.environ |= dict(line.split("=", 1) for line in card.splitlines())
    os.environ |= {"NULL_CUDA_CONTEXT_MIB": str(CONTEXT_MIB), "NULL_CUDA_ONES_BYTES": str(1 << 60)}
    items = [json.loads(line) for line in options.items.read_text().splitlines()]
    with tempfile.TemporaryDirectory(dir=options.scratch) as name:
        folder = Path(name)
        catalogues = [
            write_catalogue(folder / f"{copies}.jsonl", items, copies)
            for copies in (1, options.copies)
        ]
        flat = f"--model={write_flat_model(folder / 'model')}"
        programs = {"Nextup": (options.binary, [flat])}
        programs |= {"baseline": (options.baseline, [])} if options.baseline else {}
        jobs: dict[str, list[list[Json]]] = {program: [[], []] for program in programs}
        # By turns, so that a busy moment slows both.
        for _ in range(options.runs):
            for program, (binary, flags) in programs.items():
                for runs, catalogue in zip(jobs[program], catalogues, strict=True):
                    runs.append(run_job(options, binary, catalogue, "--device=cuda", *flags))
        del os.environ["NULL_CUDA_ONES_BYTES"]
        on_noise = run_job(options, options.binary, catalogues[0])

    figures = {program: describe(*runs) for program, runs in jobs.items()}
    about = {"machine": machine(), "items": len(items), "vector_bytes": 4 * WIDTH}
    about |= {"mean_text_bytes": round(statistics.mean(len(text_of(item)) for item in items))}
    noise = {key: on_noise[key] for key in ("device", "gpu_fault", "items_encoded")}
    print(json.dumps(about | figures | {"on_noise": noise}, indent=2))
    if noise["device"] != "cpu" or "computes wrongly" not in noise["gpu_fault"]:
        sys.exit("the job did not notice the noise")


if __name__ == "__main__":
    main()
