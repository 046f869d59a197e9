"""Builds PyTorch's stock layers from a state dict, at the sizes that it has."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self, TypeVar

from torch import Tensor, nn

from .errors import ExportError

M = TypeVar("M", bound=nn.Module)


class Weights:
    """A view of the tensors under a prefix. All views note together which tensors were taken."""

    def __init__(
        self, tensors: Mapping[str, Tensor], origin: Path, prefix: str, taken: set[str]
    ) -> None:
        self._tensors = tensors
        self.origin = origin
        self._prefix = prefix
        self._taken = taken

    @classmethod
    def of(cls, saved: object, origin: Path, key: str | None = None) -> Self:
        """`saved` is a state dict, or holds one under `key`."""
        if isinstance(saved, dict) and isinstance(saved.get(key), dict):
            saved = saved[key]
        named = saved.items() if isinstance(saved, dict) else ()
        # Training on several GPUs adds this prefix.
        tensors = {str(k).removeprefix("module."): v for k, v in named if isinstance(v, Tensor)}
        if not tensors:
            raise ExportError(f"{origin} holds no state dict; is it of this family?")
        return cls(tensors, origin, "", set())

    def at(self, name: str | int) -> "Weights":
        return Weights(self._tensors, self.origin, f"{self._prefix}{name}.", self._taken)

    def names(self) -> list[str]:
        """In the checkpoint's order."""
        keys = (key for key in self._tensors if key.startswith(self._prefix))
        return [key.removeprefix(self._prefix) for key in keys]

    def children(self) -> list[str]:
        return list(dict.fromkeys(name.partition(".")[0] for name in self.names()))

    def numbered(self) -> list["Weights"]:
        numbers = sorted(int(child) for child in self.children() if child.isdecimal())
        return [self.at(number) for number in numbers]

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._tensors or bool(self.at(name).names())

    def stored(self, name: str, rank: int | None = None) -> Tensor:
        """In the checkpoint's own type, so that a mapped table is not read."""
        key = self._prefix + name
        if key not in self._tensors:
            raise ExportError(f"{self.origin} has no {key}; is it of this family?")
        tensor = self._tensors[key].detach()
        if rank is not None and tensor.dim() != rank:
            raise ExportError(f"{key} in {self.origin} has {tensor.dim()} axes, not {rank}")
        self._taken.add(key)
        return tensor

    def take(self, name: str, rank: int | None = None) -> Tensor:
        tensor = self.stored(name, rank)
        return tensor.float() if tensor.is_floating_point() else tensor

    def ignore(self, *names: str) -> None:
        for name in names:
            self._taken.add(self._prefix + name)
            self._taken.update(f"{self._prefix}{name}.{rest}" for rest in self.at(name).names())

    def check_all_taken(self) -> None:
        """A tensor left over means another architecture, whose scores would be wrong."""
        if left := [key for key in self._tensors if key not in self._taken]:
            listed = ", ".join(left[:3]) + (f" and {len(left) - 3} more" if left[3:] else "")
            raise ExportError(f"{self.origin} has weights that this model does not use: {listed}")

    def fill(self, layer: M, given: Mapping[str, Tensor] | None = None) -> M:
        """Gives `layer` the tensors of the same names, except those in `given`."""
        tensors = dict(given or {})
        for name, blank in layer.state_dict().items():
            if name not in tensors:
                tensors[name] = self.take(name)
            if tensors[name].shape != blank.shape:
                found = f"{self._prefix}{name} in {self.origin} is {list(tensors[name].shape)}"
                raise ExportError(f"{found}, where {list(blank.shape)} would fit")
        layer.load_state_dict(tensors, assign=True)
        return layer

    def linear(self, name: str | int) -> nn.Linear:
        part = self.at(name)
        outputs, inputs = part.stored("weight", 2).shape
        return part.fill(nn.Linear(inputs, outputs, bias="bias" in part, device="meta"))

    def embedding(self, name: str) -> nn.Embedding:
        part = self.at(name)
        rows, width = part.stored("weight", 2).shape
        return part.fill(nn.Embedding(rows, width, device="meta"))

    def layer_norm(self, name: str, eps: float) -> nn.LayerNorm:
        part = self.at(name)
        return part.fill(nn.LayerNorm(len(part.stored("weight", 1)), eps))

    def batch_norm(self, name: str | int, eps: float) -> nn.BatchNorm1d:
        part = self.at(name)
        return part.fill(nn.BatchNorm1d(len(part.stored("weight", 1)), eps))
