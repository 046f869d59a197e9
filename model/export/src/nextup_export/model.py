"""A model in the terms of the bundle format. docs/reference/bundles.md explains each key."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .errors import ExportError
from .recipe import Recipe

Array = Tensor | NDArray[Any]

MOST_HISTORY = 10_000
MOST_CANDIDATES = 10_000
MOST_WIDTH = 4096
TOKEN_SOURCES = {"token-ids", "token-mask", "token-types", "token-positions", "token-items"}
HISTORY_SOURCES = {
    "history-vectors",
    "history-mask",
    "history-weights",
    "history-length",
    "history-field",
}
RANKER_VECTORS = {"item-vector", "item-bias", "user-vector", "user-state"}
SOURCES = {
    "item": TOKEN_SOURCES | {"item-field"},
    "user": TOKEN_SOURCES | HISTORY_SOURCES | {"user-field"},
    "ranker": RANKER_VECTORS | {"item-field", "user-field"},
}


@dataclass(frozen=True, eq=False)
class Table:
    """`vectors` is read a block at a time, so it may be a mapped file."""

    ids: Sequence[str]
    vectors: Array
    bias: Array | None = None

    def __post_init__(self) -> None:
        shape = list(self.vectors.shape)
        if len(shape) != 2 or shape[0] == 0 or not 0 < shape[1] <= MOST_WIDTH:
            raise ExportError(f"a table is [rows, width up to {MOST_WIDTH}], not {shape}")
        if len(self.ids) != shape[0]:
            raise ExportError(f"there are {len(self.ids)} ids for a table of {shape[0]} rows")
        if self.bias is not None and list(self.bias.shape) != shape[:1]:
            raise ExportError(f"the bias has shape {list(self.bias.shape)}, not {shape[:1]}")

    @cached_property
    def rows(self) -> dict[str, int]:
        return {str(name): row for row, name in enumerate(self.ids)}

    def vector_of(self, name: str) -> Tensor:
        return torch.tensor(self.vectors[self.rows[name]].tolist(), dtype=torch.float32)

    def bias_of(self, name: str) -> float:
        return 0.0 if self.bias is None else self.bias[self.rows[name]].item()


@dataclass(frozen=True, eq=False)
class Input:
    """Where one argument of a network comes from."""

    source: str
    _: KW_ONLY
    name: str | None = None
    vocabulary: Sequence[str] | None = None
    missing: float = 0
    length: int | None = None
    # By default float32 for vectors, weights, biases and numeric fields, and int64 for the rest.
    dtype: torch.dtype | None = None

    def __post_init__(self) -> None:
        if self.source.endswith("-field") != (self.name is not None):
            raise ExportError(f"{self.source}: a field takes a name, and no other source does")
        if self.name is None and (self.vocabulary is not None or self.missing):
            raise ExportError(f"{self.source} takes no vocabulary and no missing value")
        if self.length is not None and self.source not in ("item-field", "user-field"):
            raise ExportError(f"{self.source} takes no length")

    @cached_property
    def lines(self) -> dict[str, int]:
        tokens = () if self.vocabulary is None else self.vocabulary
        return {str(token): line for line, token in enumerate(tokens) if str(token).strip()}

    @property
    def element(self) -> torch.dtype:
        is_number = self.name is not None and self.vocabulary is None
        is_real = (
            is_number or self.source in {"history-vectors", "history-weights"} | RANKER_VECTORS
        )
        return self.dtype or (torch.float32 if is_real else torch.int64)


@dataclass(frozen=True)
class History:
    length: int
    _: KW_ONLY
    keep: Literal["last", "first"] = "last"
    order: Literal["oldest-first", "newest-first"] = "oldest-first"
    padding: Literal["right", "left"] = "right"
    fixed: bool = False
    pad_id: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.length <= MOST_HISTORY:
            raise ExportError(f"a history's length is 1 to {MOST_HISTORY}, not {self.length}")
        _check_choice("keep", self.keep, "last", "first")
        _check_choice("order", self.order, "oldest-first", "newest-first")
        _check_choice("padding", self.padding, "right", "left")


@dataclass(frozen=True, eq=False)
class Graph:
    """A network, which is called with `inputs` in their order.

    A user tower may return a pair: its queries, and a state for the ranker.
    """

    network: nn.Module
    inputs: Mapping[str, Input]
    _: KW_ONLY
    tokens: Recipe | None = None
    # Of a user tower.
    history: History | None = None
    # Of an item tower.
    stored: Table | None = None
    # Of a ranker.
    candidates: int | None = None

    @property
    def sources(self) -> set[str]:
        return {binding.source for binding in self.inputs.values()}


@dataclass(frozen=True)
class Als:
    regularization: float
    alpha: float
    stored: Table | None = None


@dataclass(frozen=True)
class Score:
    kind: Literal["dot", "cosine"] = "dot"
    scale: float = 1.0
    link: Literal["none", "sigmoid", "exp"] = "none"

    def __post_init__(self) -> None:
        _check_choice("a score's kind", self.kind, "dot", "cosine")
        _check_choice("link", self.link, "none", "sigmoid", "exp")
        if not self.scale > 0:
            raise ExportError(f"a score's scale is above 0, not {self.scale}")


@dataclass(frozen=True, kw_only=True)
class Model:
    """With no `user`, a user is the mean of their history."""

    item: Table | Graph | None = None
    user: Table | Als | Graph | None = None
    ranker: Graph | None = None
    score: Score = field(default_factory=Score)
    user_fields: Path | None = None

    def __post_init__(self) -> None:
        if self.item is None and (self.ranker is None or self.user is not None):
            raise ExportError("a model needs an item tower, unless it is a ranker alone")
        if self.item is None and self.ranker and self.ranker.sources & RANKER_VECTORS:
            raise ExportError("a ranker with no towers can only read fields")
        if isinstance(self.user, Als) and not isinstance(self.item, Table):
            raise ExportError("ALS needs an item table")
        if isinstance(self.item, Graph) and self.item.stored and self.item.stored.bias is not None:
            raise ExportError("the stored rows of an item graph take no bias")
        tables = filter(None, [self.item_table, self.user_table])
        if self.score.kind != "dot" and any(table.bias is not None for table in tables):
            raise ExportError("a bias needs the score `dot`")
        for part, graph in self.graphs():
            _check_bindings(part, graph)

    @property
    def item_table(self) -> Table | None:
        return self.item.stored if isinstance(self.item, Graph) else self.item

    @property
    def user_table(self) -> Table | None:
        return self.user.stored if isinstance(self.user, Als | Graph) else self.user

    def graphs(self) -> Iterator[tuple[str, Graph]]:
        parts = {"item": self.item, "user": self.user, "ranker": self.ranker}
        return ((part, graph) for part, graph in parts.items() if isinstance(graph, Graph))


def as_numpy(block: Array) -> NDArray[Any]:
    """In float16 if it already is, and else in float32."""
    if isinstance(block, Tensor):
        tensor = block.detach().cpu()
        return (tensor if tensor.dtype == torch.float16 else tensor.float()).numpy()
    return np.asarray(block, dtype=np.float16 if block.dtype == np.float16 else np.float32)


def _check_choice(key: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise ExportError(f"{key} is one of {', '.join(choices)}, not {value!r}")


def _check_bindings(part: str, graph: Graph) -> None:
    if not graph.inputs:
        raise ExportError(f"the {part} graph has no inputs")
    if foreign := graph.sources - SOURCES[part]:
        known = ", ".join(sorted(SOURCES[part]))
        raise ExportError(f"the {part} graph cannot read {min(foreign)}; it can read {known}")
    if (graph.tokens or graph.sources & TOKEN_SOURCES) and not (
        graph.tokens and "token-ids" in graph.sources
    ):
        raise ExportError(f"to read tokens, the {part} graph needs `tokens` and token-ids")
    if graph.candidates is not None and not 1 <= graph.candidates <= MOST_CANDIDATES:
        raise ExportError(f"candidates is 1 to {MOST_CANDIDATES}, not {graph.candidates}")
    if part == "user" and graph.sources != {"user-field"} and graph.history is None:
        raise ExportError("the user graph reads a history, so it needs `history`")
    for key, owner in {"stored": "item", "history": "user", "candidates": "ranker"}.items():
        if part != owner and getattr(graph, key) is not None:
            raise ExportError(f"`{key}` belongs to the {owner} graph, not to the {part} graph")
