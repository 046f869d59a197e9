"""A catalogue that Nextup has indexed, with its vectors and real histories for the peers."""

import argparse
import csv
import random
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from harness import Json, Nextup, add_common_options
from logs import rows_by_user
from numpy.typing import NDArray

K = 10
# How `strategy: model` reads a history.
RECENCY = 0.5
REMEMBERED = 64
# Scores that differ by less are a tie.
ROUNDING = 1e-6
Vectors = NDArray[np.float32]


def add_workload_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("catalogue", type=Path)
    parser.add_argument(
        "--events",
        action="append",
        required=True,
        metavar="FILE[:PREFIX]",
        help="a CSV of user and item, oldest first, and what the catalogue puts before those items",
    )
    parser.add_argument("--queries", type=int, default=1000)
    parser.add_argument("--data-dir", type=Path, help="keep it, for a later run to inherit from")
    add_common_options(parser)


@dataclass
class Workload:
    nextup: Nextup
    scratch: Path
    first_job: Json
    ids: list[str]
    vectors_file: Path
    histories: list[list[str]]

    def __post_init__(self) -> None:
        self.rows = {item: row for row, item in enumerate(self.ids)}
        self.vectors: Vectors = np.fromfile(self.vectors_file, np.float32).reshape(
            len(self.ids), -1
        )

    def sample(self, count: int) -> list[list[str]]:
        return [h[-REMEMBERED:] for h in random.Random(0).choices(self.histories, k=count)]

    def query(self, history: list[str]) -> Vectors:
        return query_of(self.vectors, [self.rows[item] for item in history])


def query_of(vectors: Vectors, rows: list[int]) -> Vectors:
    weights = np.float32(RECENCY) ** np.arange(len(rows) - 1, -1, -1, dtype=np.float32)
    query: Vectors = weights @ vectors[rows]
    query /= np.linalg.norm(query)
    return query


class Truth:
    """Exact answers by plain arithmetic. A row that ties with the tenth counts as found."""

    def __init__(self, vectors: Vectors, queries: Vectors, seen: Sequence[list[int]] = ()) -> None:
        self.vectors, self.queries, self.tenth = vectors, queries, []
        for start in range(0, len(queries), 100):
            for number, scores in enumerate(queries[start : start + 100] @ vectors.T, start):
                scores[seen[number] if seen else []] = -np.inf
                self.tenth.append(np.partition(scores, -K)[-K] - ROUNDING)

    def recall(self, found: Sequence[Sequence[int]]) -> float:
        hits = 0
        for query, rows, tenth in zip(self.queries, found, self.tenth, strict=True):
            distinct = [row for row in set(rows[:K]) if row >= 0]
            hits += int(np.sum(self.vectors[distinct] @ query >= tenth))
        return hits / K / len(found)


def read_histories(sources: list[str], known: set[str]) -> list[list[str]]:
    histories = []
    for source in sources:
        path, _, prefix = source.partition(":")
        for rows in rows_by_user(Path(path)).values():
            named = (prefix + row["item"] for row in rows)
            histories.append([item for item in named if item in known])
    return [history for history in histories if history]


@contextmanager
def indexed(options: argparse.Namespace) -> Iterator[Workload]:
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        scratch = Path(folder).resolve()
        nextup = Nextup(options.binary, options.data_dir or scratch / "data", options.budget)
        nextup.run("import", "items", options.catalogue)
        ids = [item["id"] for item in nextup.export("items")]
        histories = read_histories(options.events, set(ids))
        with (scratch / "events.csv").open("w", newline="") as file:
            events = ((f"user-{user}", item) for user, h in enumerate(histories) for item in h)
            csv.writer(file).writerows([("user", "item"), *events])
        nextup.run("import", "events", scratch / "events.csv")
        job = nextup.run("reindex")
        vectors = nextup.data_dir / f"generations/{job['id']}/index/vectors.f32"
        yield Workload(nextup, scratch, job, ids, vectors, histories)
