"""Builds a graph's input tensors as the server does."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from .errors import ExportError
from .files import Json
from .model import HISTORY_SOURCES, TOKEN_SOURCES, Graph, Input
from .recipe import Token


@dataclass(frozen=True, kw_only=True)
class Row:
    """What one row of a batch is made from. `items` is one item, or a history as it is fed."""

    items: Sequence[Json]
    user: Json = field(default_factory=dict)
    # The vectors and biases that the graph reads, by source.
    tensors: dict[str, Tensor] = field(default_factory=dict)


def feed(graph: Graph, rows: Sequence[Row]) -> list[Tensor]:
    tokens = [graph.tokens.tokens(row.items) if graph.tokens else [] for row in rows]
    batch = []
    for binding in graph.inputs.values():
        cells = [_cell(binding, *pair) for pair in zip(rows, tokens, strict=True)]
        batch.append(torch.stack(_padded(graph, binding, cells)).to(binding.element))
    return batch


def varying_axis(graph: Graph, binding: Input) -> str | None:
    """The name of an input's second axis, if its length changes from batch to batch."""
    if binding.source in TOKEN_SOURCES:
        return "tokens"
    varies = graph.history is not None and not graph.history.fixed and graph.history.length > 1
    return "history" if varies and _is_over_history(binding) else None


def _is_over_history(binding: Input) -> bool:
    return binding.source in HISTORY_SOURCES - {"history-length"}


def _cell(binding: Input, row: Row, tokens: list[Token]) -> Tensor:
    numbers: float | Sequence[float]
    match binding.source:
        case "token-ids":
            numbers = [token.id for token in tokens]
        case "token-types":
            numbers = [token.type for token in tokens]
        case "token-items":
            numbers = [token.item for token in tokens]
        case "token-positions":
            numbers = range(len(tokens))
        case "token-mask":
            numbers = [1] * len(tokens)
        case "history-mask" | "history-weights":
            numbers = [1] * len(row.items)
        case "history-length":
            numbers = len(row.items)
        case "history-field":
            numbers = [_number(binding, item.get(binding.name or "")) for item in row.items]
        case "item-field":
            numbers = _field(binding, row.items[0])
        case "user-field":
            numbers = _field(binding, row.user)
        case source if source in row.tensors:
            return row.tensors[source]
        case source:
            raise ExportError(f"a graph reads {source}, which no tower gives")
    return torch.tensor(numbers, dtype=torch.float64)


def _field(binding: Input, record: Json) -> float | list[float]:
    value = record.get(binding.name or "")
    if binding.length is None:
        return _number(binding, value)
    values = value if isinstance(value, list) else [value]
    numbers = [_number(binding, element) for element in values[: binding.length]]
    return numbers + [0] * (binding.length - len(numbers))


def _number(binding: Input, value: object) -> float:
    if value is None:
        return binding.missing
    if binding.vocabulary is not None:
        return binding.lines.get(str(value), binding.missing)
    try:
        return float(value if isinstance(value, int | float) else str(value))
    except ValueError:
        detail = f"{binding.name} has no vocabulary, and {value!r} is not a number"
        raise ExportError(f"the field {detail}") from None


def _padded(graph: Graph, binding: Input, cells: list[Tensor]) -> list[Tensor]:
    if graph.tokens and binding.source in TOKEN_SOURCES:
        length, on_left = max(1, *map(len, cells)), False
        filler = graph.tokens.pad_id if binding.source == "token-ids" else 0
    elif graph.history and _is_over_history(binding):
        length = graph.history.length if graph.history.fixed else max(map(len, cells))
        on_left = graph.history.padding == "left"
        filler = graph.history.pad_id if binding.source == "history-field" else 0
    else:
        return cells
    padded = []
    for cell in cells:
        pads = cell.new_full((length - len(cell), *cell.shape[1:]), filler)
        padded.append(torch.cat([pads, cell] if on_left else [cell, pads]))
    return padded
