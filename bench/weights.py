"""Serves text encoders from their weights, and compares their vectors with sentence-transformers'.

python bench/weights.py ITEMS.jsonl OWNER/NAME...

For each model and precision it gives the cosines, the smallest budget, and the peak memory of a
server that re-indexes while it answers text queries. The graph for CUDA runs on the CPU here.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from encoders import text_of
from harness import MIB, Client, Json, Nextup, add_common_options, machine, measured, repeating
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer


def cosines(nextup: Nextup, job: Json, expected: NDArray[np.float32]) -> Json:
    file = nextup.data_dir / f"generations/{job['id']}/index/vectors.f32"
    each = np.sum(np.fromfile(file, np.float32).reshape(expected.shape) * expected, axis=1)
    return {"least": round(float(each.min()), 6), "mean": round(float(each.mean()), 6)}


def examine(nextup: Nextup, name: str, precision: str, expected: NDArray[np.float32]) -> Json:
    settings = ["--device=cpu", "--whitening=off", "--force"]
    job = nextup.run("reindex", f"--model=hf:{name}", f"--precision={precision}", *settings)
    figures = {"cosine": cosines(nextup, job, expected)}
    figures["smallest_budget_mib"] = nextup.run("doctor")["smallest_budget_bytes"] // MIB
    bundle = nextup.data_dir.with_name(precision)
    shutil.copytree(nextup.data_dir / f"generations/{job['id']}/model", bundle)

    with measured(figures, "serving"), nextup.serve() as address:
        asking, client = Client(address), Client(address)

        def ask() -> None:
            asking.call("POST", "/v1/recommend", {"text": "a gift for a friend"})

        with repeating(ask, 0.2):
            client.wait_for_job(client.call("POST", "/v1/admin/reindex", {"full": True})["id"])
    if precision != "int8":
        manifest = bundle / "bundle.toml"
        manifest.write_text(manifest.read_text().replace("cpu.onnx", "cuda.onnx"))
        # A CPU holds that graph's weights in more copies than the budget counts on.
        roomy = Nextup(nextup.binary, nextup.data_dir, "8GiB")
        job = roomy.run("reindex", f"--model={bundle}", *settings)
        figures["cosine_of_cuda_graph"] = cosines(roomy, job, expected)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("items", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--precisions", nargs="+", default=["int8", "fp16", "fp32"])
    add_common_options(parser)
    parser.set_defaults(budget="1GiB")
    options = parser.parse_args()

    lines = options.items.read_text().splitlines()[: options.count]
    texts = [text_of(json.loads(line)) for line in lines]
    # One is longer than any of the models reads.
    texts.append(" ".join(texts[:40]))
    figures: Json = {"machine": machine(), "budget": options.budget, "texts": len(texts)}
    for name in options.models:
        expected = SentenceTransformer(name, device="cpu").encode(texts, normalize_embeddings=True)
        with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
            nextup = Nextup(options.binary, Path(folder, "data"), options.budget)
            items = Path(folder, "items.jsonl")
            items.write_text(
                "\n".join(json.dumps({"id": n, "title": t}) for n, t in enumerate(texts))
            )
            nextup.run("import", "items", items)
            figures[name] = {of: examine(nextup, name, of, expected) for of in options.precisions}
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
