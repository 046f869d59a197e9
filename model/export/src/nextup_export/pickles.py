"""Opens checkpoints. One that can run code is opened only when the user allows it."""

import pickle
import warnings
import zipfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import nn

from .errors import ExportError, explained

# Only the attributes of their objects are read, so these need not be installed.
STOOD_IN_FOR = {"recbole", "spotlight", "pandas", "pyarrow"}


class _Members(type):
    def __getattr__(cls, name: str) -> str:
        """Some versions of Python pickle an enum's member as an attribute of its class."""
        if not name.isupper():
            raise AttributeError(name)
        return name


class StandIn(nn.Module, metaclass=_Members):
    """Keeps any object's attributes. It is a module so that a network's has a state dict."""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        super().__init__()

    def __setstate__(self, state: object) -> None:
        super().__init__()
        if isinstance(state, dict):
            vars(self).update(state)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] in STOOD_IN_FOR:
            return StandIn
        return super().find_class(module, name)


_PICKLE = SimpleNamespace(__name__="pickle", Unpickler=_Unpickler, load=pickle.load)


def load_checkpoint(path: Path, allows_pickle: bool) -> Any:
    """Tensors are mapped and not read, where the file's format allows."""
    with explained(f"cannot read {path} as a checkpoint"), warnings.catch_warnings(action="ignore"):
        mapped = zipfile.is_zipfile(path)
        if allows_pickle:
            return torch.load(path, "cpu", _PICKLE, weights_only=False, mmap=mapped)
        try:
            return torch.load(path, "cpu", weights_only=True, mmap=mapped)
        except pickle.UnpicklingError:
            with path.open("rb") as file:
                if not mapped and file.read(1) != pickle.PROTO:
                    raise ExportError(f"{path} is not a PyTorch checkpoint") from None
            raise _refusal(path) from None


def load_pickle(path: Path, allows_pickle: bool) -> Any:
    if not allows_pickle:
        raise _refusal(path)
    with explained(f"cannot read {path} as a pickle"), path.open("rb") as file:
        return _Unpickler(file).load()


def _refusal(path: Path) -> ExportError:
    return ExportError(
        f"{path} is a pickle with more than weights in it, and opening it can run code. "
        "If you trust it, pass --allow-pickle"
    )
