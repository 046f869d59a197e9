"""Scores a reference case as the bundle format defines it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import torch
from torch import Tensor, nn

from .errors import ExportError, explained
from .feeds import Row, feed
from .files import Json
from .model import Als, Graph, Model, Table
from .tables import gram_matrix

Runner = Callable[[Graph, list[Tensor]], list[Tensor]]


def run_network(network: nn.Module, inputs: Sequence[Tensor]) -> list[Tensor]:
    with explained(f"{type(network).__name__} fails on its inputs"), torch.no_grad():
        outputs = network(*inputs)
    listed = list(outputs) if isinstance(outputs, tuple | list) else [outputs]
    if not all(isinstance(output, Tensor) for output in listed):
        raise ExportError(f"{type(network).__name__} must return a tensor, or a pair of them")
    if not all(output.isfinite().all() for output in listed):
        raise ExportError(f"{type(network).__name__} gives NaN or infinity; did training diverge?")
    return listed


def run_in_pytorch(graph: Graph, inputs: list[Tensor]) -> list[Tensor]:
    return run_network(graph.network, inputs)


class Scorer:
    """`users` holds the rows of `user_fields` that the cases name."""

    def __init__(self, model: Model, users: Mapping[str, Json], run: Runner) -> None:
        self.model = model
        self.users = users
        self.run = run
        self._encoded: dict[str, Tensor] = {}

    def scores(self, case: Json) -> list[float]:
        if self.model.ranker is not None:
            raw = self._run("ranker", self.model.ranker, self.rows("ranker", case))[0]
        else:
            queries, _, user_bias = self._user(case)
            vectors = self._vectors(case["candidates"], queries.shape[1])
            biases = torch.tensor([self._bias(item) for item in case["candidates"]])
            raw = (vectors @ queries.T).amax(dim=1) + biases + user_bias
        scaled = raw.double() * self.model.score.scale
        linked = {"none": scaled, "sigmoid": scaled.sigmoid(), "exp": scaled.exp()}
        return linked[self.model.score.link].tolist()

    def rows(self, part: str, case: Json) -> list[Row]:
        """What a case feeds to the graph of that part."""
        if part == "item":
            return [Row(items=[item]) for item in case["candidates"]]
        if part == "user":
            return [self._user_row(case)]
        user = self._user_fields(case)
        if self.model.item is None:
            return [Row(items=[item], user=user) for item in case["candidates"]]
        queries, state, _ = self._user(case)
        shared = {"user-vector": queries[0]} | ({} if state is None else {"user-state": state})
        rows = []
        for item in case["candidates"]:
            own = {"item-vector": self._vector(item), "item-bias": torch.tensor(self._bias(item))}
            rows.append(Row(items=[item], user=user, tensors=shared | own))
        return rows

    def _run(self, part: str, graph: Graph, rows: list[Row]) -> list[Tensor]:
        outputs = self.run(graph, feed(graph, rows))
        shapes = [list(output.shape) for output in outputs]
        ranks, wanted = {
            "item": ([[2]], "[B, D]"),
            "user": ([[2], [3], [2, 2], [3, 2]], "[B, D] or [B, Q, D], and a state [B, S] if any"),
            "ranker": ([[1]], "[B]"),
        }[part]
        if list(map(len, shapes)) not in ranks or any(shape[0] != len(rows) for shape in shapes):
            raise ExportError(f"the {part} graph gives {shapes} at B = {len(rows)}, not {wanted}")
        return [output.float() for output in outputs]

    def _scaled(self, vectors: Tensor) -> Tensor:
        is_cosine = self.model.score.kind == "cosine"
        return nn.functional.normalize(vectors, dim=-1) if is_cosine else vectors

    def _vector(self, item: Json) -> Tensor:
        table, tower, name = self.model.item_table, self.model.item, item["id"]
        if table is not None and name in table.rows:
            return self._scaled(table.vector_of(name))
        if not isinstance(tower, Graph):
            raise ExportError(f"the item table has no row for {name}")
        if name not in self._encoded:
            self._encoded[name] = self._run("item", tower, [Row(items=[item])])[0][0]
        return self._scaled(self._encoded[name])

    def _vectors(self, items: Sequence[Json], width: int | None = None) -> Tensor:
        vectors = [self._vector(item) for item in items]
        widths = {len(vector) for vector in vectors} | {width or len(vectors[0])}
        if len(widths) > 1:
            raise ExportError(f"the towers give vectors of different widths: {sorted(widths)}")
        return torch.stack(vectors)

    def _bias(self, item: Json) -> float:
        return self.model.item.bias_of(item["id"]) if isinstance(self.model.item, Table) else 0.0

    def _user_fields(self, case: Json) -> Json:
        stored = self.users.get(case.get("user", ""), {})
        return {**stored, **case.get("context", {}), "id": case.get("user")}

    def _user_row(self, case: Json) -> Row:
        tower = self.model.user
        assert isinstance(tower, Graph)
        items, tensors = case.get("history", []), {}
        if (history := tower.history) is not None:
            items = items[-history.length :] if history.keep == "last" else items[: history.length]
            items = items[::-1] if history.order == "newest-first" else items
        if "history-vectors" in tower.sources:
            tensors["history-vectors"] = self._vectors(items)
        return Row(items=items, user=self._user_fields(case), tensors=tensors)

    def _user(self, case: Json) -> tuple[Tensor, Tensor | None, float]:
        """The queries as [Q, D], the state and the bias."""
        tower, table = self.model.user, self.model.user_table
        state, bias = None, 0.0
        if isinstance(tower, Graph):
            queries, *states = self._run("user", tower, [self._user_row(case)])
            state = states[0][0] if states else None
        elif isinstance(tower, Als) and "history" in case:
            queries = self._fold_in(tower, self._vectors(case["history"]), case["history"])
        elif table is not None and case.get("user") in table.rows:
            queries, bias = table.vector_of(case["user"]), table.bias_of(case["user"])
        else:
            vectors = self._vectors(case["history"])
            weights = 0.5 ** torch.arange(len(vectors)).flip(0)
            queries = weights @ vectors / weights.sum()
        return self._scaled(queries.reshape(-1, queries.shape[-1])), state, bias

    def _fold_in(self, tower: Als, vectors: Tensor, history: Sequence[Json]) -> Tensor:
        names = [item["id"] for item in history]
        factors = vectors[[names.index(name) for name in dict.fromkeys(names)]].double()
        counts = [names.count(name) for name in dict.fromkeys(names)]
        confidence = tower.alpha * torch.tensor(counts, dtype=torch.float64)
        system = self.gram + tower.regularization * torch.eye(factors.shape[1])
        system += (factors.T * (confidence - 1)) @ factors
        with explained("the fold-in has no solution"):
            solution: Tensor = torch.linalg.solve(system, confidence @ factors)
        return solution.float()

    @cached_property
    def gram(self) -> Tensor:
        assert isinstance(self.model.item, Table)
        return torch.from_numpy(gram_matrix(self.model.item.vectors))
