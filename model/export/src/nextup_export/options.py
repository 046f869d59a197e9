"""A family's flags. Each is also a key of settings.json, and is checked alike in both."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from .errors import ExportError

T = TypeVar("T")


@dataclass(frozen=True)
class Option(Generic[T]):
    """`parse` takes a flag's text or a JSON value, and raises ValueError with what it expects."""

    key: str
    parse: Callable[[Any], T]
    help: str

    @property
    def flag(self) -> str:
        return "--" + self.key.replace("_", "-")

    def __str__(self) -> str:
        return f"{self.flag} ({self.help})"


def checked(parse: Callable[[Any], T], value: object, origin: str) -> T:
    try:
        return parse(value)
    except ValueError as expected:
        found = "and is missing" if value is None else f"not {value!r}"
        raise ExportError(f"{origin} must be {expected}, {found}") from None


def integer(value: object) -> int:
    try:
        return int(str(value))
    except ValueError:
        raise ValueError("a whole number") from None


def count(value: object) -> int:
    if not str(value).isdecimal() or int(str(value)) == 0:
        raise ValueError("a whole number above 0")
    return int(str(value))


def counts(value: object) -> list[int]:
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    return [count(part) for part in parts]


def number(value: object) -> float:
    try:
        if math.isfinite(parsed := float(str(value))):
            return parsed
    except ValueError:
        pass
    raise ValueError("a number")


def positive(value: object) -> float:
    if number(value) <= 0:
        raise ValueError("a number above 0")
    return number(value)


def one_of(*choices: str) -> Callable[[object], Any]:
    def parse(value: object) -> str:
        if str(value).lower() not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return str(value).lower()

    return parse


def boolean(value: object) -> bool:
    return bool(one_of("true", "false")(value) == "true")


def path(value: object) -> Path:
    return Path(str(value))


def objects(value: object) -> Any:
    """A list or an object, all of whose members are objects."""
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("JSON") from None
    members = list(parsed.values()) if isinstance(parsed, dict) else parsed
    if not isinstance(members, list) or not all(isinstance(each, dict) for each in members):
        raise ValueError("JSON whose members are objects")
    return parsed


CHECKPOINT = Option("checkpoint", path, "the checkpoint, if SOURCE holds several")
ITEM_IDS = Option("item_ids", path, "the id of each row of the item table")
USER_IDS = Option("user_ids", path, "the id of each row of the user table")
