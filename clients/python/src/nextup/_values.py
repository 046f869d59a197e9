"""Turns the values of Python, NumPy, pandas and polars into those of JSON."""

import json
import math
import sys
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timezone
from decimal import Decimal
from enum import Enum
from typing import Any
from urllib.parse import quote, urlencode
from uuid import UUID

from ._errors import NextupError


def plain(value: Any, field: str = "a value") -> Any:
    """Anything that means "missing", such as NaN or NaT, becomes None."""
    if value is None or type(value) in (str, int, bool):
        return value
    # A library that is not loaded cannot have made the value.
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, float) or (numpy and isinstance(value, numpy.floating)):
        return _number(value, field)
    if numpy and isinstance(value, numpy.datetime64):
        return plain(value.astype("datetime64[us]").item(), field)
    if numpy and isinstance(value, numpy.generic) and not isinstance(value, numpy.timedelta64):
        return plain(value.item(), field)
    if isinstance(value, Enum):
        return plain(value.value, field)
    if isinstance(value, str | int):
        return value
    if isinstance(value, Decimal):
        is_whole = value.is_finite() and value == int(value)
        return int(value) if is_whole else _number(float(value), field)
    if isinstance(value, datetime):
        aware = value.replace(tzinfo=timezone.utc) if value.utcoffset() is None else value
        return aware.isoformat()
    if isinstance(value, date | UUID):
        return str(value)
    if isinstance(value, Mapping):
        return {str(name): plain(part, str(name)) for name, part in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, bytes | bytearray):
        return [plain(part, field) for part in value]
    raise NextupError("invalid_request", f"{field}: JSON cannot hold a {type(value).__name__}")


def _number(value: Any, field: str) -> float | None:
    if math.isnan(value):
        return None
    if math.isinf(value):
        raise NextupError("invalid_request", f"{field}: JSON cannot hold an infinite number")
    # One gap turns a pandas column of ids into floats. A float that is too coarse to tell
    # neighbours apart stays one, and the server refuses it as an id.
    if value % 1 == 0 and (value + 1) - value == 1 == value - (value - 1):
        return int(value)
    # Through its text, a 32-bit 9.99 stays 9.99.
    return float(str(value))


def encode(value: Any) -> bytes:
    """The JSON of a value that is plain already."""
    return _utf8(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def segment(name: object) -> str:
    """An id as one part of a path."""
    name = plain(name, "the id")
    if not isinstance(name, str | int) or isinstance(name, bool) or name == "":
        raise NextupError("invalid_request", f"an id must be a text or an integer, not {name!r}")
    text = quote(_utf8(str(name)), safe="")
    # As they stand, these two would be steps in the path.
    return text.replace(".", "%2E") if text in (".", "..") else text


def query_string(fields: Mapping[str, Any]) -> str:
    """Lists go as JSON, since an entry may have a comma."""
    pairs = {
        name: _utf8(value) if isinstance(value, str) else encode(value)
        for name, value in plain(fields).items()
        if value is not None
    }
    return f"?{urlencode(pairs)}" if pairs else ""


def _utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise NextupError("invalid_request", f"a text is not valid Unicode: {error}") from None
