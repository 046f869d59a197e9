"""implicit: ALS and BPR, from the file that `model.save` writes."""

import struct
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ExportError, explained
from ..model import Als, Model, Table
from ..options import CHECKPOINT, ITEM_IDS, USER_IDS, Option, number, one_of, positive
from ..source import Source

MODEL = Option("model", one_of("als", "bpr"), "ALS or BPR")
REGULARIZATION = Option("regularization", number, "of ALS: as in training")
ALPHA = Option("alpha", positive, "of ALS: the factor from a weight to its confidence")
OPTIONS = [CHECKPOINT, ITEM_IDS, USER_IDS, MODEL, REGULARIZATION, ALPHA]

# A setting that only that model saves.
MARKS = {"use_cg": "als", "verify_negative_samples": "bpr"}
# A zip member's header, up to the lengths of its name and of its extra field.
MEMBER_HEADER = struct.Struct("<26xHH")


def read(source: Source) -> Model:
    file = source.checkpoint("*.npz")
    if file.exists() and not zipfile.is_zipfile(file):
        raise ExportError(f"{file} is not the .npz file that implicit's `model.save` writes")
    with explained(f"cannot read {file}"), np.load(file, allow_pickle=False) as saved:
        settings = {
            key: saved[key].item() for key in (REGULARIZATION.key, ALPHA.key) if key in saved
        }
        settings[MODEL.key] = next((MARKS[mark] for mark in MARKS if mark in saved), None)
    source.add_saved(file, settings)

    items, users = _factors(file, "item_factors"), _factors(file, "user_factors")
    item_table = Table(source.ids(ITEM_IDS, len(items)), items)
    user_table = Table(source.ids(USER_IDS, len(users)), users)
    if source[MODEL] == "bpr":
        # The bias is the items' last column, against a 1 in the users'.
        return Model(item=item_table, user=user_table)
    source.require(REGULARIZATION, ALPHA)
    return Model(item=item_table, user=Als(source[REGULARIZATION], source[ALPHA], user_table))


def _factors(file: Path, name: str) -> NDArray[Any]:
    """Mapped where it is not compressed, which `np.load` does not do inside an archive."""
    with explained(f"cannot read {name} in {file}"), zipfile.ZipFile(file) as archive:
        if f"{name}.npy" not in archive.namelist():
            raise ExportError(f"{file} has no {name}; is it a fitted ALS or BPR model?")
        member = archive.getinfo(f"{name}.npy")
        with archive.open(member) as stream:
            version = np.lib.format.read_magic(stream)
            if member.compress_type != zipfile.ZIP_STORED or version != (1, 0):
                stream.seek(0)
                return np.lib.format.read_array(stream)
            shape, is_by_column, element = np.lib.format.read_array_header_1_0(stream)
            array_header = stream.tell()
        if element.kind != "f" or len(shape) != 2:
            raise ExportError(f"{name} in {file} is not a matrix of floats")
        with file.open("rb") as raw:
            raw.seek(member.header_offset)
            skipped = sum(MEMBER_HEADER.unpack(raw.read(MEMBER_HEADER.size)))
            start = raw.tell() + skipped + array_header
        return np.memmap(file, element, "r", start, shape, "F" if is_by_column else "C")
