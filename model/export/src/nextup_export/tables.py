"""Writes tables and id lists, a block at a time."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import ExportError
from .model import Array, as_numpy

BLOCK_NUMBERS = 1 << 22


def blocks(array: Array) -> Iterator[NDArray[Any]]:
    rows = max(1, BLOCK_NUMBERS // math.prod(array.shape[1:]))
    return (as_numpy(array[start : start + rows]) for start in range(0, len(array), rows))


def write_array(path: Path, array: Array) -> None:
    element = as_numpy(array[:1]).dtype
    header = {"descr": element.str, "fortran_order": False, "shape": tuple(array.shape)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        written = 0
        for block in blocks(array):
            if not (finite := np.isfinite(block)).all():
                row = written + np.argwhere(~finite)[0][0]
                raise ExportError(f"row {row} of {path.stem} holds NaN or infinity")
            file.write(block.tobytes())
            written += len(block)


def gram_matrix(vectors: Array) -> NDArray[np.float64]:
    gram = np.zeros((vectors.shape[1], vectors.shape[1]))
    for block in blocks(vectors):
        precise = block.astype(np.float64)
        gram += precise.T @ precise
    return gram


def write_lines(path: Path, entries: Iterable[object], *, may_be_blank: bool = False) -> None:
    """A blank id, or a line break in one, would shift every row after it."""
    seen: set[str] = set()
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for row, entry in enumerate(map(str, entries)):
            if "\n" in entry or "\r" in entry or not (may_be_blank or entry.strip()):
                raise ExportError(f"row {row} of {path.name} is blank or has a line break")
            if entry in seen and entry.strip():
                raise ExportError(f"{entry!r} would be in {path.name} twice")
            seen.add(entry)
            file.write(entry + "\n")
