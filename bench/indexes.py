"""Nextup's index and its peers, behind one interface: built on all cores, searched on one."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import faiss
import usearch.index
from harness import CORES
from workload import K, Vectors, Workload

M = 16
EF_CONSTRUCTION = 100
# Takes a beam. Returns the seconds for all the queries, and each one's rows.
Search = Callable[[int], tuple[float, list[list[int]]]]
# The seconds that the build took, and the search.
Built = tuple[float, Search]


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def faiss_index(vectors: Vectors) -> Any:
    faiss.omp_set_num_threads(CORES)
    index = faiss.IndexHNSWFlat(vectors.shape[1], M, faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efConstruction = EF_CONSTRUCTION
    index.add(vectors)
    faiss.omp_set_num_threads(1)
    return index


def by_faiss(vectors: Vectors, queries: Vectors) -> Built:
    build_seconds, index = timed(lambda: faiss_index(vectors))

    def search(ef: int) -> tuple[float, list[list[int]]]:
        index.hnsw.efSearch = ef
        seconds, (_, rows) = timed(lambda: index.search(queries, K))
        return seconds, rows.tolist()

    return build_seconds, search


def by_usearch(vectors: Vectors, queries: Vectors) -> Built:
    index = usearch.index.Index(
        ndim=vectors.shape[1],
        metric="ip",
        dtype="f16",
        connectivity=M,
        expansion_add=EF_CONSTRUCTION,
    )

    def search(ef: int) -> tuple[float, list[list[int]]]:
        index.expansion_search = ef
        seconds, matches = timed(lambda: index.search(queries, K, threads=1))
        return seconds, matches.keys.tolist()

    return timed(lambda: index.add(None, vectors, threads=CORES))[0], search


@contextmanager
def native(tool: Path, kind: str, work: Workload, queries: Vectors) -> Iterator[Built]:
    queries.tofile(work.scratch / "queries.f32")
    files = [work.vectors_file, work.scratch / "queries.f32"]
    command = [tool, "index", kind, *files, str(queries.shape[1]), work.scratch / kind]
    pipe = subprocess.PIPE
    with subprocess.Popen(list(map(str, command)), stdin=pipe, stdout=pipe, text=True) as child:

        def answer() -> Any:
            assert child.stdout is not None
            # hnsw_rs prints lines of its own.
            return json.loads(next(line for line in child.stdout if line.startswith("{")))

        def search(ef: int) -> tuple[float, list[list[int]]]:
            print(ef, file=child.stdin, flush=True)
            found = answer()
            return found["seconds"], found["rows"]

        yield answer()["seconds"], search
