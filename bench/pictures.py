"""Compares lookalikes and their vectors with the same image model's in PyTorch.

python bench/pictures.py FOLDER     with items.jsonl, whose items have a title and an image's path.

An item's kind is the last word of its title that KINDS has. A model wrote that list for the
Fashion Product Images set. This needs transformers, torch and pillow.
"""

import argparse
import json
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from harness import Client, Json, Nextup, add_common_options, machine, measured
from numpy.typing import NDArray
from PIL import Image
from transformers import AutoModel, BitImageProcessorPil, ViTImageProcessorPil

NEIGHBORS = 10
BATCH = 8
KINDS = [
    "t-?shirt",
    "shirt",
    "top",
    "kurt[ai]",
    "sweatshirt|sweater",
    "jacket",
    "jean|trouser|pant|legging",
    "short",
    "skirt",
    "dress",
    "brief|trunk",
    "vest",
    "sock|stocking",
    "shoe",
    "sandal|flop|slipper",
    "heel|flat|wedge|stiletto|ballerina",
    "sunglass",
    "watch",
    "belt",
    "tie",
    "wallet",
    "handbag|bag|clutch",
    "backpack",
]


def kind_of(title: str) -> str | None:
    words = reversed(title.lower().split())
    kinds = (kind for word in words for kind in KINDS if re.fullmatch(f"({kind})(e?s)?", word))
    return next(kinds, None)


def torch_vectors(name: str, files: list[Path]) -> NDArray[np.float32]:
    """The class token's last state, at length 1."""
    model = AutoModel.from_pretrained(name).eval()
    is_vit = model.config.model_type == "vit"
    processor = (ViTImageProcessorPil if is_vit else BitImageProcessorPil).from_pretrained(name)
    states = []
    with torch.inference_mode():
        for start in range(0, len(files), BATCH):
            pictures = [Image.open(file).convert("RGB") for file in files[start : start + BATCH]]
            states.append(model(**processor(pictures, return_tensors="pt")).last_hidden_state[:, 0])
    vectors: NDArray[np.float32] = torch.nn.functional.normalize(torch.cat(states)).numpy()
    return vectors


def same_kind(kinds: dict[str, str | None], neighbors: dict[str, list[str]]) -> float:
    """The share of the neighbours that are of an item's kind, over the items that have one."""
    shares = [
        sum(kinds[other] == kind for other in neighbors[item]) / NEIGHBORS
        for item, kind in kinds.items()
        if kind
    ]
    return round(sum(shares) / len(shares), 4)


def served_neighbors(client: Client, ids: list[str], strategy: str) -> dict[str, list[str]]:
    def of(item: str) -> list[str]:
        request = {"history": [item], "strategy": strategy, "limit": NEIGHBORS}
        return [found["id"] for found in client.call("POST", "/v1/recommend", request)["items"]]

    return {item: of(item) for item in ids}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="facebook/dinov2-small")
    add_common_options(parser)
    parser.set_defaults(budget="1GiB")
    options = parser.parse_args()

    figures: Json = {"machine": machine(), "budget": options.budget, "model": options.model}
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        nextup = Nextup(options.binary, Path(folder), options.budget)
        nextup.run("import", "items", options.folder / "items.jsonl")
        items = nextup.export("items")
        ids, kinds = [item["id"] for item in items], {i["id"]: kind_of(i["title"]) for i in items}
        flags = ["--image-field=image", f"--image-root={options.folder}", "--device=cpu"]
        with measured(figures, "job") as phase:
            job = nextup.run("reindex", *flags, f"--image-model=hf:{options.model}")
        phase["pictures_seconds"] = job["stage_seconds"]["pictures"]
        space = nextup.data_dir / f"generations/{job['id']}/spaces/image"
        ours = np.fromfile(space / "index/vectors.f32", np.float32).reshape(len(items), -1)
        with nextup.serve_when_ready() as address:
            figures["same_kind"] = {
                strategy: same_kind(kinds, served_neighbors(Client(address), ids, strategy))
                for strategy in ("visual", "model", "auto")
            }

    started = time.perf_counter()
    theirs = torch_vectors(options.model, [options.folder / item["image"] for item in items])
    figures["torch_seconds"] = round(time.perf_counter() - started, 2)
    nearest = np.argsort(2 * np.eye(len(ids)) - theirs @ theirs.T)[:, :NEIGHBORS]
    neighbors = {item: [ids[at] for at in row] for item, row in zip(ids, nearest, strict=True)}
    figures["same_kind"]["torch"] = same_kind(kinds, neighbors)
    figures["items_with_a_kind"] = sum(kind is not None for kind in kinds.values())
    cosines = np.sum(ours * theirs, axis=1)
    figures["cosine"] = {"least": float(cosines.min()), "mean": float(cosines.mean())}
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
