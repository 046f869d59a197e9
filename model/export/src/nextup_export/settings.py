"""Settings that a checkpoint's tensors do not tell."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

from .errors import ExportError
from .options import Option, checked

T = TypeVar("T")


class Settings:
    """A flag wins, and then the earliest file that was added."""

    def __init__(self, flags: Mapping[str, Any]) -> None:
        self.flags = {key: value for key, value in flags.items() if value is not None}
        self._layers: list[tuple[Path, Mapping[str, Any]]] = []

    def add_saved(self, origin: Path, values: Mapping[str, Any]) -> None:
        self._layers.append((origin, values))

    def get(self, option: Option[T]) -> T | None:
        if option.key in self.flags:
            return checked(option.parse, self.flags[option.key], option.flag)
        for origin, values in self._layers:
            if values.get(option.key) is not None:
                parsed = checked(option.parse, values[option.key], f"{option.key} in {origin}")
                return cast(T, origin.parent / parsed) if isinstance(parsed, Path) else parsed
        return None

    def get_or(self, option: Option[T], default: T) -> T:
        found = self.get(option)
        return default if found is None else found

    def __getitem__(self, option: Option[T]) -> T:
        found = self.get(option)
        if found is None:
            raise _lacking([option])
        return found

    def require(self, *options: Option[Any]) -> None:
        """Asks for all that is missing at once."""
        if missing := [option for option in options if self.get(option) is None]:
            raise _lacking(missing)

    def expect(self, **supported: object) -> None:
        """Refuses a variant of the model that would export, and then score wrongly."""
        for origin, values in self._layers:
            for key, value in supported.items():
                if values.get(key, value) != value:
                    found = f"{key} is {values[key]!r} in {origin}"
                    raise ExportError(f"{found}, and only {value!r} is supported")


def _lacking(options: Sequence[Option[Any]]) -> ExportError:
    flags = "".join(f"\n  {option}" for option in options)
    return ExportError(f"the checkpoint does not hold all that is needed. Pass:{flags}")
