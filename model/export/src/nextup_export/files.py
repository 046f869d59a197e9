"""Reads JSON, JSON Lines and lists of ids."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .errors import ExportError, explained

Json = dict[str, Any]


def read_json(path: Path) -> Any:
    with explained(f"cannot read {path} as JSON"):
        return json.loads(path.read_bytes())


def read_object(path: Path) -> Json:
    found = read_json(path)
    if not isinstance(found, dict):
        raise ExportError(f"{path} does not hold a JSON object")
    return found


def read_records(path: Path) -> Iterator[Json]:
    """The objects of a JSON Lines file, each with its `id` as text."""
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            with explained(f"line {number} of {path} is not JSON"):
                record = json.loads(line)
            if not isinstance(record, dict) or not isinstance(record.get("id"), str | int):
                raise ExportError(f'line {number} of {path} is not an object with an "id"')
            yield record | {"id": str(record["id"])}


def read_ids(path: Path, field: str | None = None) -> list[str]:
    """One id a line, or in a `.json` file a list or an object from id to row.

    A JSON object that holds such a list or object under `field` also serves.
    """
    if path.suffix != ".json":
        with explained(f"cannot read {path}"):
            return path.read_text(encoding="utf-8-sig").rstrip("\n").split("\n")
    found = read_json(path)
    if isinstance(found, dict) and isinstance(found.get(field), list | dict):
        found = found[field]
    return ids_by_row(found, f"{path} ({field})" if field else str(path))


def ids_by_row(found: object, origin: str) -> list[str]:
    if isinstance(found, list):
        return [str(entry) for entry in found]
    if isinstance(found, dict) and all(isinstance(row, int) for row in found.values()):
        first = min(found.values(), default=0)
        if first in (0, 1) and sorted(found.values()) == list(range(first, first + len(found))):
            return sorted(found, key=found.__getitem__)
    raise ExportError(f"{origin} is neither a list of ids nor an object from each id to its row")
