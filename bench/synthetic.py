"""Seeded catalogues and tables of any size."""

import gzip
import json
import random
from collections.abc import Callable
from pathlib import Path

import numpy as np

CLUSTERS = 2000
LATENT_WIDTH = 48
BLOCK = 20_000


def item_id(number: int) -> str:
    return f"item-{number:08}"


def title_maker(titles: Path | None) -> Callable[[int], str]:
    """With real titles, each new one is two of their words, which keeps the encoding short."""
    if titles is None:
        return lambda number: f"Item {number}"
    with gzip.open(titles, "rt") as lines:
        real = (json.loads(line).get("title", "") for line in lines)
        words = [word for title in real for word in title.split() if word.isalpha()]
    rng = random.Random(0)
    return lambda _: " ".join(rng.choices(words, k=2))


def write_catalogue(path: Path, items: int, titles: Path | None, markup: float = 1.0) -> None:
    title_of = title_maker(titles)
    with path.open("w") as file:
        for number in range(items):
            price = round((5 + number % 9500 / 100) * markup, 2)
            item = {"id": item_id(number), "title": title_of(number), "price": price}
            file.write(json.dumps(item) + "\n")


def write_table(folder: Path, items: int, width: int) -> None:
    """Overlapping clusters in a space of few dimensions, as learned vectors have, plus noise."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    spread = np.arange(1, LATENT_WIDTH + 1, dtype=np.float32) ** -0.25
    centers = rng.standard_normal((CLUSTERS, LATENT_WIDTH), dtype=np.float32)
    embedding = rng.standard_normal((LATENT_WIDTH, width), dtype=np.float32) * spread[:, None]
    table = np.lib.format.open_memmap(folder / "items.npy", "w+", np.float16, (items, width))
    for start in range(0, items, BLOCK):
        rows = min(BLOCK, items - start)
        latent = centers[rng.integers(CLUSTERS, size=rows)]
        latent += 0.7 * rng.standard_normal(latent.shape, dtype=np.float32)
        noise = rng.standard_normal((rows, width), dtype=np.float32)
        table[start : start + rows] = latent @ embedding + noise
    table.flush()
    (folder / "items.ids").write_text("".join(f"{item_id(n)}\n" for n in range(items)))
    (folder / "bundle.toml").write_text(
        'format = 1\n[item]\nkind = "table"\nids = "items.ids"\nvectors = "items.npy"\n'
        '[score]\nkind = "cosine"\n'
    )
