"""A training run's files."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .errors import ExportError
from .files import read_ids, read_object
from .options import CHECKPOINT, Option
from .settings import Settings

log = logging.getLogger(__name__)


class Source(Settings):
    """A checkpoint or its folder, with the settings.json that is there."""

    def __init__(self, path: Path, flags: Mapping[str, Any]) -> None:
        super().__init__(flags)
        if not path.exists():
            raise ExportError(f"{path} does not exist")
        self.path = path
        self.folder = path if path.is_dir() else path.parent
        self.allows_pickle = bool(self.flags.get("allow_pickle"))
        settings = Path(self.flags.get("settings", self.folder / "settings.json"))
        if "settings" in self.flags or settings.exists():
            self.add_saved(settings, read_object(settings))

    def find(self, option: Option[Path], usual_name: str) -> Path | None:
        named = self.get(option)
        if named is not None and not named.is_file():
            raise ExportError(f"{option.flag}: {named} is not a file")
        usual = self.folder / usual_name
        return named or (usual if usual.is_file() else None)

    def file(self, option: Option[Path], usual_name: str) -> Path:
        found = self.find(option, usual_name)
        if found is None:
            raise ExportError(f"{self.folder} has no {usual_name}; pass {option}")
        return found

    def checkpoint(self, *patterns: str) -> Path:
        """SOURCE itself, or the only file in it that matches the earliest pattern."""
        if (named := self.get(CHECKPOINT)) is not None or not self.path.is_dir():
            return named or self.path
        for pattern in patterns:
            # RecBole saves its data beside its checkpoints, with the same suffix.
            data = {*self.folder.glob("*Dataset.pth"), *self.folder.glob("*-dataloader.pth")}
            found = sorted(set(self.folder.glob(pattern)) - data)
            if len(found) == 1:
                return found[0]
            if found:
                names = ", ".join(file.name for file in found)
                raise ExportError(f"{self.folder} holds {names}; choose with {CHECKPOINT.flag}")
        wanted = " or ".join(patterns)
        raise ExportError(f"{self.folder} has no {wanted}; name the file with {CHECKPOINT.flag}")

    def ids(self, option: Option[Path], rows: int, first_row: int = 0) -> Sequence[str]:
        """The ids of a table's rows from `first_row` on: those in a file, else their numbers."""
        file = self.find(option, f"{option.key}.txt")
        if file is None:
            log.info("with no %s, each id is its row's number", option.flag)
            return [str(row) for row in range(first_row, rows)]
        return fitted_ids(read_ids(file), file, rows, first_row)


def fitted_ids(ids: Sequence[str], origin: Path, rows: int, first_row: int = 0) -> Sequence[str]:
    """Rows before `first_row` are padding, which `ids` may name or leave out."""
    if len(ids) == rows:
        return ids[first_row:]
    if len(ids) != rows - first_row or (first_row and ids[0] == "[PAD]"):
        raise ExportError(f"{origin} has {len(ids)} ids, but the checkpoint has {rows} rows")
    return ids
