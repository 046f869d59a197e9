"""The rows of an upload: from mappings or a data frame, to items and events."""

import re
import sys
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

from ._errors import NextupError
from ._values import plain

Row = dict[str, Any]
_WITHOUT_OFFSET = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:[\d:.]+))?")


class DataFrame(Protocol):
    """One of pandas or polars."""

    @property
    def columns(self) -> Any: ...


def rows_of(source: Any) -> Iterator[Any]:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(source, pandas.DataFrame):
        return _pandas_rows(source)
    if polars and isinstance(source, polars.DataFrame):
        return _polars_rows(source, polars)
    if isinstance(source, Mapping):
        return iter([source])
    if isinstance(source, Iterable):
        return iter(source)
    raise NextupError("invalid_request", f"expected rows or a DataFrame, not {type(source)}")


def _pandas_rows(frame: Any) -> Iterator[Row]:
    levels = {
        name: frame.index.get_level_values(at)
        for at, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    }
    columns = [*levels.items(), *frame.items()]
    names = [str(name) for name, _ in columns]
    for name, count in Counter(names).items():
        if count > 1:
            raise NextupError("invalid_request", f"the frame has {count} columns named {name!r}")
    # Column by column, since a row of pandas has one type for all of its cells.
    cells = zip(*(column.array for _, column in columns), strict=True)
    return (dict(zip(names, row, strict=True)) for row in cells)


def _polars_rows(frame: Any, polars: Any) -> Iterator[Row]:
    # Through its text, a 32-bit 9.99 stays 9.99.
    widened = polars.col(polars.Float32).cast(polars.String).cast(polars.Float64)
    return iter(frame.with_columns(widened).iter_rows(named=True))


def as_row(row: Any) -> Row:
    """A NaN stays in its list as None, so that the server refuses a vector that has one."""
    if not isinstance(row, Mapping):
        raise NextupError("invalid_request", f"a row must be a mapping, not {type(row)}")
    return dict(plain(row))


def as_item(row: Any) -> Row:
    """Without what is missing, also from its lists."""
    return {
        name: [part for part in value if part is not None] if isinstance(value, list) else value
        for name, value in as_row(row).items()
        if value is not None
    }


def as_event(row: Any) -> Row:
    """With an id, by which the server knows it when it is sent again."""
    event = as_item(row)
    event.setdefault("id", f"nextup-{uuid.uuid4().hex}")
    time = event.get("time")
    if isinstance(time, str) and (parts := _WITHOUT_OFFSET.fullmatch(time)):
        event["time"] = f"{parts[1]}T{parts[2] or '00:00:00'}Z"
    return event
