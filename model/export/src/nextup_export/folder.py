"""A bundle's folder appears whole or not at all."""

import json
import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import tomli_w

from .errors import ExportError
from .files import Json

FORMAT = 1
# What the server allows a reference case, relatively or absolutely.
SCORE_TOLERANCE = 1e-3


def check_vacant(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ExportError(f"{folder} already exists; name a new or empty folder")


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yields a folder that takes the place of `folder` if the block succeeds."""
    check_vacant(folder)
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".nextup-export-", dir=folder.parent) as private:
        # Unlike the temporary folder, this one has the usual permissions.
        staging = Path(private, "bundle")
        staging.mkdir()
        yield staging
        # A rename cannot replace a folder that has gained files meanwhile.
        staging.rename(folder)


def check_case(number: int, expected: Sequence[float], found: Sequence[float]) -> None:
    for wanted, score in zip(expected, found, strict=True):
        is_close = math.isclose(wanted, score, rel_tol=SCORE_TOLERANCE, abs_tol=SCORE_TOLERANCE)
        if not (is_close and math.isfinite(score)):
            raise ExportError(f"case {number} scores {score} in the bundle and {wanted} in PyTorch")


def write_manifest(
    folder: Path, sections: Json, cases: Sequence[Json], trained_until: int | None
) -> None:
    lines = (json.dumps(case, ensure_ascii=False) + "\n" for case in cases)
    (folder / "cases.jsonl").write_text("".join(lines), encoding="utf-8")
    head: Json = {"format": FORMAT, "cases": "cases.jsonl"}
    if trained_until is not None:
        head["trained_until"] = trained_until
    (folder / "bundle.toml").write_text(tomli_w.dumps(head | sections), encoding="utf-8")
