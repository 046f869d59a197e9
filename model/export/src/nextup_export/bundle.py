"""Writes a model as a bundle."""

import dataclasses
import json
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .errors import ExportError
from .feeds import feed, varying_axis
from .files import Json, read_records
from .folder import check_case, staged, write_manifest
from .model import Als, Graph, Input, Model, Table
from .onnx_graph import Session, trace, tracing_example, verify
from .recipe import Recipe
from .samples import sample_cases, stored_users
from .scorer import Scorer, run_in_pytorch
from .tables import write_array, write_lines

log = logging.getLogger(__name__)

OUTPUTS = {"item": ["embedding"], "user": ["embedding", "user_state"], "ranker": ["score"]}


def export(
    model: Model,
    folder: Path | str,
    *,
    sample_items: Sequence[Json] = (),
    trained_until: int | None = None,
) -> None:
    """Writes and verifies a bundle in `folder`, which must be new or empty.

    The networks are tried on made-up items, or on `sample_items`, which then appear in the
    bundle's reference cases. Raises `ExportError`, and leaves nothing, if anything is amiss.
    """
    with staged(Path(folder)) as staging, _evaluating(model):
        cases = sample_cases(model, sample_items)
        users = stored_users(model, cases)
        writer = _Writer(staging, Scorer(model, users, run_in_pytorch), cases)
        # Tables come first, so that a bad row is named before a network trips over it.
        sections = writer.tables()
        scored = [case | {"scores": writer.scorer.scores(case)} for case in cases]
        for part, graph in model.graphs():
            sections[part] = writer.graph(part, graph) | sections.get(part, {})
        replay = Scorer(model, users, lambda graph, inputs: writer.sessions[graph].run(inputs))
        for number, case in enumerate(scored, 1):
            check_case(number, case["scores"], replay.scores(case))
        sections["score"] = {"kind": model.score.kind} | _keys(model.score)
        write_manifest(staging, sections, scored, trained_until)


@contextmanager
def _evaluating(model: Model) -> Iterator[None]:
    """Switches dropout off, and gives the caller's networks back as they were."""
    modes = {part: part.training for _, graph in model.graphs() for part in graph.network.modules()}
    try:
        for _, graph in model.graphs():
            graph.network.eval()
        yield
    finally:
        for part, was_training in modes.items():
            part.training = was_training


class _Writer:
    """Each method writes files, and returns the manifest's keys for them."""

    def __init__(self, folder: Path, scorer: Scorer, cases: Sequence[Json]) -> None:
        self.folder = folder
        self.scorer = scorer
        self.cases = cases
        self.sessions: dict[Graph, Session] = {}
        self._traced: dict[object, tuple[Json, Session]] = {}
        self._tokenizers: dict[Path, str] = {}
        self._vocabularies = 0

    def tables(self) -> Json:
        model = self.scorer.model
        sections: Json = {}
        if model.user_fields is not None:
            sections["user_fields"] = self._user_fields(model.user_fields)
        for part, tower in {"item": model.item, "user": model.user}.items():
            if isinstance(tower, Table):
                sections[part] = {"kind": "table"} | self._table(f"{part}s", tower)
            elif tower is not None:
                stored = {"stored": self._table(f"{part}s", tower.stored)} if tower.stored else {}
                sections[part] = (self._als(tower) if isinstance(tower, Als) else {}) | stored
        return sections

    def graph(self, part: str, graph: Graph) -> Json:
        rows = [row for case in self.cases for row in self.scorer.rows(part, case)]
        if part == "item":
            rows = list({row.items[0]["id"]: row for row in rows}.values())
        feed_rows = partial(feed, graph)
        example = tracing_example(rows, feed_rows)
        outputs = OUTPUTS[part][: len(run_in_pytorch(graph, example))]
        axes = {name: varying_axis(graph, binding) for name, binding in graph.inputs.items()}
        # Two towers that run one network on like inputs share a file.
        signature = (graph.network, *axes.items(), *(tensor.dtype for tensor in example))
        if signature not in self._traced:
            log.info("tracing the %s graph", part)
            path = self.folder / f"{part}.onnx"
            files = trace(graph.network, example, axes, outputs, path)
            self._traced[signature] = files, Session(path)
        files, self.sessions[graph] = self._traced[signature]
        log.info("verifying the %s graph", part)
        verify(self.sessions[graph], graph.network, rows, feed_rows)

        keys: Json = {} if part == "ranker" else {"kind": "onnx"}
        keys |= files | {"inputs": {name: self._input(each) for name, each in graph.inputs.items()}}
        if len(outputs) > 1:
            keys["state"] = outputs[1]
        if graph.candidates is not None:
            keys["candidates"] = graph.candidates
        if graph.history is not None:
            keys["history"] = _keys(graph.history)
        if graph.tokens is not None:
            keys["tokens"] = self._recipe(graph.tokens)
        return keys

    def _table(self, stem: str, table: Table) -> Json:
        log.info("writing %s %s", f"{len(table.ids):,}", stem)
        keys = {"ids": f"{stem}.ids", "vectors": f"{stem}.npy"}
        write_lines(self.folder / keys["ids"], table.ids)
        write_array(self.folder / keys["vectors"], table.vectors)
        if table.bias is not None:
            keys["bias"] = f"{stem}-bias.npy"
            write_array(self.folder / keys["bias"], table.bias)
        return keys

    def _als(self, tower: Als) -> Json:
        np.save(self.folder / "gram.npy", self.scorer.gram.numpy())
        numbers = {"regularization": float(tower.regularization), "alpha": float(tower.alpha)}
        return {"kind": "als", "gram": "gram.npy"} | numbers

    def _user_fields(self, source: Path) -> str:
        seen = set()
        with (self.folder / "users.jsonl").open("w", encoding="utf-8") as file:
            for record in read_records(source):
                if record["id"] in seen:
                    raise ExportError(f"{source} has the user {record['id']!r} twice")
                seen.add(record["id"])
                file.write(json.dumps(record, ensure_ascii=False) + "\n")
        return "users.jsonl"

    def _input(self, binding: Input) -> Json:
        keys = _keys(dataclasses.replace(binding, vocabulary=None, dtype=None))
        if binding.vocabulary is not None:
            # Numbered, because a field's name need not suit a file.
            self._vocabularies += 1
            keys["vocabulary"] = f"vocabulary-{self._vocabularies}.txt"
            write_lines(self.folder / keys["vocabulary"], binding.vocabulary, may_be_blank=True)
        return keys

    def _recipe(self, recipe: Recipe) -> Json:
        if recipe.tokenizer not in self._tokenizers:
            name = "user-tokenizer.json" if self._tokenizers else "tokenizer.json"
            shutil.copyfile(recipe.tokenizer, self.folder / name)
            self._tokenizers[recipe.tokenizer] = name
        return _keys(recipe) | {"tokenizer": self._tokenizers[recipe.tokenizer]}


def _keys(part: Any) -> Json:
    """A dataclass as TOML, without the fields that have their defaults."""

    def plain(value: object) -> object:
        if isinstance(value, list | tuple):
            return [plain(element) for element in value]
        return _keys(value) if dataclasses.is_dataclass(value) else value

    values = ((field, getattr(part, field.name)) for field in dataclasses.fields(part))
    return {field.name: plain(value) for field, value in values if value != field.default}
