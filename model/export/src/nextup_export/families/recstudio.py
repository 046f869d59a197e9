"""RecStudio: DCN and SASRec."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import nn

from ..errors import ExportError
from ..files import ids_by_row, read_ids, read_object
from ..model import Graph, Input, Model, Table
from ..networks.dcn import Dcn, Number, TokenList
from ..networks.parts import ACTIVATIONS
from ..networks.sequential import SasRec, transformer_layer
from ..options import CHECKPOINT, Option, checked, count, number, objects, one_of, path, positive
from ..pickles import load_checkpoint
from ..source import Source, fitted_ids
from ..weights import Weights

T = TypeVar("T")

MODEL = Option("model", one_of("dcn", "sasrec"), "DCN or SASRec")
VOCABULARY = Option("vocab", path, "a JSON object with each field's tokens in order of index")
ITEM_ID_FIELD = Option("item_id_field", str, "by default item_id")
USER_ID_FIELD = Option("user_id_field", str, "by default user_id")
FIELDS = Option("fields", objects, "of DCN: a JSON object with each field's type and source")
USERS = Option("users", path, "of DCN: JSON Lines with each user's id and fields")
ACTIVATION = Option("activation", one_of(*ACTIVATIONS), "as in the model's config")
HEADS = Option("head_num", count, "of SASRec: its attention heads")
LAYER_NORM_EPS = Option("layer_norm_eps", positive, "of SASRec: as in the model's config")
BATCH_NORM_EPS = Option("batch_norm_eps", positive, "of DCN: by default 1e-5")
OPTIONS = [
    CHECKPOINT,
    MODEL,
    VOCABULARY,
    ITEM_ID_FIELD,
    USER_ID_FIELD,
    FIELDS,
    USERS,
    ACTIVATION,
    HEADS,
    LAYER_NORM_EPS,
    BATCH_NORM_EPS,
]


def read(source: Source) -> Model:
    file = source.checkpoint("*.ckpt")
    saved = load_checkpoint(file, source.allows_pickle)
    weights = Weights.of(saved, file, "parameters")
    config = saved.get("config")
    if isinstance(config, dict):
        # Early versions have a flat config.
        section = config["model"] if isinstance(config.get("model"), dict) else config
        source.add_saved(file, {**section, MODEL.key: saved.get("model")})
    model = _dcn(source, weights) if source[MODEL] == "dcn" else _sasrec(source, weights)
    weights.check_all_taken()
    return model


def _sasrec(source: Source, weights: Weights) -> Model:
    source.expect(padding="right", history_keeps="last")
    source.require(HEADS, ACTIVATION, LAYER_NORM_EPS)
    # Both are copies of the item table.
    weights.ignore("item_vector", "query_encoder.item_encoder")
    vectors = weights.stored("item_encoder.weight", 2)
    file = source.file(VOCABULARY, "vocab.json")
    ids = read_ids(file, source.get_or(ITEM_ID_FIELD, "item_id"))

    layers = []
    for part in weights.at("query_encoder.transformer_layer.layers").numbered():
        inner_width, width = part.stored("linear1.weight", 2).shape
        activation, eps = ACTIVATIONS[source[ACTIVATION]], source[LAYER_NORM_EPS]
        layers.append(
            part.fill(transformer_layer(width, inner_width, source[HEADS], activation, eps))
        )
    positions = weights.embedding("query_encoder.position_emb")
    return Model(
        item=Table(fitted_ids(ids, file, len(vectors), first_row=1), vectors[1:]),
        user=SasRec(positions, nn.Identity(), layers).tower(),
    )


def _dcn(source: Source, weights: Weights) -> Model:
    source.require(FIELDS, ACTIVATION)
    fields = _Fields(source, weights.at("embedding.embeddings"))
    # RecStudio orders its fields anew in each process, and only the keys' order records how.
    layers, inputs = [], {}
    for name in fields.weights.children():
        layer, inputs[f"field_{name}"] = fields.build(name)
        layers.append(layer)
    network = Dcn(weights, layers, ACTIVATIONS[source[ACTIVATION]], fields.eps)
    return Model(ranker=Graph(network, inputs), user_fields=source.find(USERS, "users.jsonl"))


class _Fields:
    """Joins the checkpoint's embeddings with what it does not record about each field."""

    def __init__(self, source: Source, weights: Weights) -> None:
        self.weights = weights
        self.described = source[FIELDS]
        self.eps = source.get_or(BATCH_NORM_EPS, 1e-5)
        self.vocabulary_file = source.file(VOCABULARY, "vocab.json")
        self.vocabularies = read_object(self.vocabulary_file)
        self.id_fields = {
            source.get_or(ITEM_ID_FIELD, "item_id"),
            source.get_or(USER_ID_FIELD, "user_id"),
        }

    def build(self, name: str) -> tuple[nn.Module, Input]:
        if not isinstance(self.described, dict) or name not in self.described:
            raise ExportError(f"the checkpoint has a field {name}; describe it in {FIELDS.flag}")
        field = {"keeps": "first"} | self.described[name]

        def member(key: str, parse: Callable[[object], T]) -> T:
            return checked(parse, field.get(key), f"{key} of the field {name}")

        kind = member("type", one_of("token", "token_seq", "float"))
        is_of_item = member("source", one_of("item", "user", "context")) == "item"
        source = "item-field" if is_of_item else "user-field"
        attribute = "id" if name in self.id_fields else name
        if kind == "float":
            layer, mean = self._number(name, field.get("scaler"))
            missing = mean if field.get("missing") is None else member("missing", number)
            return layer, Input(source, name=attribute, missing=missing, dtype=torch.float64)
        table = self.weights.embedding(name)
        origin = f"{name} in {self.vocabulary_file}"
        tokens = ids_by_row(self.vocabularies.get(name), origin)
        if len(tokens) != table.num_embeddings:
            rows = f"the checkpoint has {table.num_embeddings} rows, counting [PAD]"
            raise ExportError(f"{origin} has {len(tokens)} tokens, but {rows}")
        if kind == "token":
            return table, Input(source, name=attribute, vocabulary=tokens)
        member("keeps", one_of("first"))
        length = member("max_len", count)
        return TokenList(table), Input(source, name=attribute, vocabulary=tokens, length=length)

    def _number(self, name: str, scaler: object) -> tuple[Number, float]:
        """With the field's mean, which is what RecStudio fills its gaps with."""
        part = self.weights.at(name)
        center, spread = _scaling(name, scaler)
        norm = part.batch_norm("batch_norm_layer", self.eps)
        scaled_mean = part.take("batch_norm_layer.running_mean").item()
        is_centered = isinstance(scaler, dict) and "mean" in scaler
        mean = center if is_centered else center + spread * scaled_mean
        return Number(center, spread, [norm, part.linear("weight")]), mean


def _scaling(name: str, scaler: object) -> tuple[float, float]:
    """A scikit-learn scaler as what to subtract, and what to divide by."""
    if scaler is None:
        return 0.0, 1.0
    described = scaler if isinstance(scaler, dict) else {}

    def member(key: str, parse: Callable[[object], T]) -> T:
        return checked(parse, described.get(key), f"{key} of the scaler of {name}")

    kind = member("type", one_of("standardscaler", "minmaxscaler"))
    scale = member("scale", positive)
    if kind == "standardscaler":
        return member("mean", number), scale
    return -member("min", number) / scale, 1 / scale
