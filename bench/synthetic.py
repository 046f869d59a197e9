"""Seeded catalogues, tables and logs of any size.

python bench/synthetic.py FOLDER ITEMS     writes a data set with a table
"""

import gzip
import json
import random
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

CLUSTERS = 2000
LATENT_WIDTH = 48
BLOCK = 20_000
CRAWLER = "crawler"
MEAN_HISTORY = 10
EVENTS_PER_ITEM = 10
USUAL_WIDTH = 384
YEAR = 365 * 86_400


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


def write_table(folder: Path, items: int, width: int) -> NDArray[np.int64]:
    """Overlapping clusters in a space of few dimensions, as learned vectors have, plus noise.

    Returns each item's cluster.
    """
    folder.mkdir()
    rng = np.random.default_rng(0)
    spread = np.arange(1, LATENT_WIDTH + 1, dtype=np.float32) ** -0.25
    centers = rng.standard_normal((CLUSTERS, LATENT_WIDTH), dtype=np.float32)
    embedding = rng.standard_normal((LATENT_WIDTH, width), dtype=np.float32) * spread[:, None]
    table = np.lib.format.open_memmap(folder / "items.npy", "w+", np.float16, (items, width))
    clusters = np.empty(items, np.int64)
    for start in range(0, items, BLOCK):
        rows = min(BLOCK, items - start)
        clusters[start : start + rows] = rng.integers(CLUSTERS, size=rows)
        latent = centers[clusters[start : start + rows]]
        latent += 0.7 * rng.standard_normal(latent.shape, dtype=np.float32)
        noise = rng.standard_normal((rows, width), dtype=np.float32)
        table[start : start + rows] = latent @ embedding + noise
    table.flush()
    (folder / "items.ids").write_text("".join(f"{item_id(n)}\n" for n in range(items)))
    (folder / "bundle.toml").write_text(
        'format = 1\n[item]\nkind = "table"\nids = "items.ids"\nvectors = "items.npy"\n'
        '[score]\nkind = "cosine"\n'
    )
    return clusters


def write_events(path: Path, clusters: NDArray[np.int64], events: int, crawler: int = 0) -> None:
    """A year's log in the order of time. Users mostly keep to a cluster, and a crawler does not."""
    rng, items = np.random.default_rng(1), len(clusters)
    by_cluster = np.argsort(clusters, kind="stable")
    users = rng.integers(max(events // MEAN_HISTORY, 1), size=events)
    homes = (rng.random(users.max() + 1) ** 3 * items).astype(np.int64)
    reach = np.where(rng.random(events) < 0.8, max(items / CLUSTERS / 4, 2), items)
    visited = by_cluster[(homes[users] + rng.normal(0, reach).astype(np.int64)) % items]
    crawled = rng.choice(events, crawler, replace=False)
    users[crawled], visited[crawled] = -1, rng.integers(items, size=crawler)
    with path.open("w") as file:
        file.write("user,item,time\n")
        for number, (user, item) in enumerate(zip(users.tolist(), visited.tolist(), strict=True)):
            name = CRAWLER if user < 0 else f"user-{user}"
            file.write(f"{name},{item_id(item)},{1_700_000_000 + number * YEAR // events}\n")


def write_data_set(folder: Path, items: int) -> None:
    write_catalogue(folder / "items.jsonl", items, None)
    clusters = write_table(folder / "table", items, USUAL_WIDTH)
    write_events(folder / "events.csv", clusters, items * EVENTS_PER_ITEM)


if __name__ == "__main__":
    write_data_set(Path(sys.argv[1]), int(sys.argv[2]))
