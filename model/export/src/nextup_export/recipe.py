"""Token recipes: how items become a graph's token inputs."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer

from .errors import ExportError, explained
from .files import Json

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


class Token(NamedTuple):
    id: int
    type: int
    item: int


@dataclass(frozen=True, kw_only=True)
class Piece:
    """Takes one of its fields, and optionally a `type`."""

    text: str | None = None
    ids: Sequence[int] | None = None
    field: str | None = None
    template: str | None = None
    name_at: int | None = None
    value_at: int | None = None
    type: int | None = None

    def __post_init__(self) -> None:
        kinds = [key for key, value in vars(self).items() if value is not None and key != "type"]
        if len(kinds) != 1:
            raise ExportError("a piece takes one of text, ids, field, template, name_at, value_at")

    def text_for(self, item: Json) -> str:
        if self.field is not None:
            return _words(item.get(self.field))
        if self.template is not None:
            return PLACEHOLDER.sub(lambda match: _words(item.get(match[1])), self.template)
        names = [name for name in item if name not in ("id", "aliases") and item[name] is not None]
        if self.name_at is not None and self.name_at < len(names):
            return names[self.name_at]
        if self.value_at is not None and self.value_at < len(names):
            return _words(item[names[self.value_at]])
        return self.text or ""


@dataclass(frozen=True)
class Group:
    pieces: Sequence[Piece]
    max_tokens: int | None = None


@dataclass(frozen=True, kw_only=True)
class Recipe:
    tokenizer: Path
    groups: Sequence[Group]
    max_tokens: int
    prefix: Sequence[int] = ()
    suffix: Sequence[int] = ()
    pad_id: int = 0

    def __post_init__(self) -> None:
        if not self.groups or self.max_tokens <= len(self.prefix) + len(self.suffix):
            raise ExportError("a recipe needs a group, and room for it in max_tokens")

    def tokens(self, items: Sequence[Json]) -> list[Token]:
        tokens = [Token(token_id, 0, 0) for token_id in self.prefix]
        for number, item in enumerate(items, 1):
            for group in self.groups:
                joined = [
                    Token(token_id, piece.type or 0, number)
                    for piece in group.pieces
                    for token_id in piece.ids or self._encode(piece.text_for(item))
                ]
                tokens += joined[: group.max_tokens]
        kept = tokens[: self.max_tokens - len(self.suffix)]
        return kept + [Token(token_id, 0, 0) for token_id in self.suffix]

    def fields(self) -> Iterator[str]:
        """Attributes that an item needs for every piece to give something."""
        for piece in (piece for group in self.groups for piece in group.pieces):
            if piece.field is not None:
                yield piece.field
            if piece.value_at is not None:
                yield f"attribute {piece.value_at + 1}"
            yield from PLACEHOLDER.findall(piece.template or "")

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return load_tokenizer(self.tokenizer)


def load_tokenizer(path: Path) -> Tokenizer:
    with explained(f"{path} is not a usable tokenizer.json"):
        tokenizer: Tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _words(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_words, value))
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value)
