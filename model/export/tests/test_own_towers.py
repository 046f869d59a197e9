"""`export`, on networks of no known family."""

import numpy as np
import pytest
import torch
from nextup_export import (
    ExportError,
    Graph,
    History,
    Input,
    Model,
    Score,
    Table,
    export,
    onnx_graph,
    tables,
)
from torch import nn

from .server import assert_serves
from .support import bare_items, manifest, read_lines

IDS = [f"P{number}" for number in range(30)]
BRANDS = ["", "Acme", "Apex"]


class Applied(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class ItemTower(nn.Module):
    def __init__(self):
        super().__init__()
        self.brands = nn.Embedding(len(BRANDS), 8)
        self.price = nn.Linear(1, 8)
        self.dropout = nn.Dropout()

    def forward(self, brand, price):
        return self.dropout(self.brands(brand) + self.price(price[:, None] / 10))


class UserTower(nn.Module):
    def __init__(self):
        super().__init__()
        self.items = nn.Embedding(len(IDS) + 1, 8, padding_idx=0)

    def forward(self, ids, age):
        return self.items(ids).sum(dim=1) + age[:, None] / 50


def over_history(function):
    user = Graph(Applied(function), {"vectors": Input("history-vectors")}, history=History(6))
    return Model(item=Table(IDS, torch.randn(30, 4)), user=user)


def test_towers_over_fields_and_ids_with_external_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_graph, "MOST_INLINE_BYTES", 500)
    item_tower, user_tower = ItemTower(), UserTower()
    item_inputs = {
        "brand": Input("item-field", name="brand", vocabulary=BRANDS),
        "price": Input("item-field", name="price", missing=10),
    }
    user_inputs = {
        "embedding_ids": Input("history-field", name="id", vocabulary=["", *IDS]),
        "age": Input("user-field", name="age", missing=40),
    }
    model = Model(
        item=Graph(item_tower, item_inputs),
        user=Graph(user_tower, user_inputs, history=History(4)),
        score=Score("cosine", scale=3, link="sigmoid"),
    )
    export(model, tmp_path / "bundle")
    assert item_tower.dropout.training
    assert manifest(tmp_path / "bundle")["user"]["external_data"] == ["user.onnx.data"]

    items = [{"id": name, "brand": BRANDS[1 + n % 2], "price": n} for n, name in enumerate(IDS)]
    vectors = item_tower.eval()(1 + torch.arange(30) % 2, torch.arange(30.0))
    cases = []
    for length, context in [(1, {"age": 23}), (9, {})]:
        ids = torch.arange(1, length + 1)[None, -4:]
        query = user_tower(ids, torch.tensor([context.get("age", 40)]))
        scores = (3 * torch.cosine_similarity(vectors, query)).sigmoid().tolist()
        request = {"history": IDS[:length], "context": context, "candidates": IDS}
        cases.append(request | {"scores": scores})
    assert_serves(tmp_path / "bundle", items, cases)


def test_a_mapped_table_is_copied_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_NUMBERS", 28)
    vectors = np.asfortranarray(torch.randn(30, 4).half().numpy())
    np.save(tmp_path / "vectors.npy", vectors)
    mapped = np.load(tmp_path / "vectors.npy", mmap_mode="r")
    export(Model(item=Table(IDS, mapped)), tmp_path / "bundle")

    written = np.load(tmp_path / "bundle/items.npy")
    assert written.dtype == np.float16 and np.array_equal(written, vectors)
    scores = (vectors.astype(float) @ vectors[3].astype(float)).tolist()
    case = {"history": ["P3"], "candidates": IDS, "scores": scores}
    assert_serves(tmp_path / "bundle", bare_items(IDS), [case])


def test_given_items_make_the_cases(tmp_path):
    items = [{"id": "P4", "title": "Tent"}, {"id": "P9"}]
    export(Model(item=Table(IDS, torch.randn(30, 4))), tmp_path / "bundle", sample_items=items)
    assert read_lines(tmp_path / "bundle/cases.jsonl")[0]["candidates"] == items


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda v: v.sum(1) / int(v.shape[1]), "a size was traced as a constant|fails on inputs"),
        (lambda v: v.mean(1), "padding or other rows change a result"),
        (lambda v: v.sum(1) if v.sum() > 0 else -v.sum(1), "cannot export Applied to ONNX"),
        (lambda v: v.sum(1)[:, :3], r"different widths: \[3, 4\]"),
        (lambda v: v.sum((1, 2)), r"not \[B, D\]"),
        (lambda v: v.sum(1) / 0, "NaN or infinity"),
        (lambda v, mask: v, "Applied fails on its inputs"),
    ],
)
def test_a_tower_that_would_serve_wrongly_is_refused(function, message, tmp_path):
    with pytest.raises(ExportError, match=message):
        export(over_history(function), tmp_path / "bundle")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": Input("history-vectors")}, "needs `history`"),
        ({"x": Input("token-ids")}, "needs `tokens`"),
        ({"x": Input("item-bias")}, "the user graph cannot read item-bias"),
    ],
)
def test_inputs_must_suit_their_tower(inputs, message):
    with pytest.raises(ExportError, match=message):
        Model(item=Table(IDS, torch.randn(30, 4)), user=Graph(nn.Identity(), inputs))
