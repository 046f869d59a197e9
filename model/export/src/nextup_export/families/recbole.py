"""RecBole: SASRec, GRU4Rec and BPR."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..errors import ExportError
from ..files import read_ids
from ..model import Graph, Model, Table
from ..networks.parts import ACTIVATIONS
from ..networks.sequential import Gru4Rec, SasRec, transformer_layer
from ..options import CHECKPOINT, ITEM_IDS, USER_IDS, Option, count, one_of, path, positive
from ..pickles import load_checkpoint, load_pickle
from ..source import Source, fitted_ids
from ..weights import Weights

MODEL = Option("model", one_of("sasrec", "gru4rec", "bpr"), "SASRec, GRU4Rec or BPR")
DATASET = Option("dataset_file", path, "the file that `save_dataset: True` writes")
HEADS = Option("n_heads", count, "of SASRec: its attention heads")
ACTIVATION = Option("hidden_act", one_of(*ACTIVATIONS), "of SASRec: as in its config")
LAYER_NORM_EPS = Option("layer_norm_eps", positive, "of SASRec: as in its config")
LENGTH = Option("max_item_list_length", count, "of GRU4Rec: as in its config")
OPTIONS = [
    CHECKPOINT,
    MODEL,
    DATASET,
    ITEM_IDS,
    USER_IDS,
    HEADS,
    ACTIVATION,
    LAYER_NORM_EPS,
    LENGTH,
]

# PyTorch's names for the parts of a transformer layer, and RecBole's.
LAYER_PARTS = {
    "self_attn.out_proj": "multi_head_attention.dense",
    "norm1": "multi_head_attention.LayerNorm",
    "linear1": "feed_forward.dense_1",
    "linear2": "feed_forward.dense_2",
    "norm2": "feed_forward.LayerNorm",
}


def read(source: Source) -> Model:
    file = source.checkpoint("*.pth", "*.pt")
    saved = load_checkpoint(file, source.allows_pickle)
    weights = Weights.of(saved, file, "state_dict")
    config = getattr(saved.get("config"), "final_config_dict", saved.get("config"))
    config = config if isinstance(config, dict) else {}
    source.add_saved(file, {str(key).lower(): value for key, value in config.items()})

    kind = source[MODEL]
    vocabularies = _Vocabularies(source, config, file.parent)
    user: Graph | Table
    if kind == "bpr":
        user = vocabularies.table(weights, "user")
    else:
        user = _sasrec(source, weights) if kind == "sasrec" else _gru4rec(source, weights)
    model = Model(item=vocabularies.table(weights, "item"), user=user)
    weights.check_all_taken()
    return model


class _Vocabularies:
    """A checkpoint has none: they come from lists of ids, or from the saved dataset."""

    def __init__(self, source: Source, config: dict[str, Any], folder: Path) -> None:
        self.source = source
        self.config = config
        kind = "Dataset" if source[MODEL] == "bpr" else "SequentialDataset"
        usual = folder.resolve() / f"{config.get('dataset')}-{kind}.pth"
        self.dataset = source.find(DATASET, str(usual))

    def table(self, weights: Weights, kind: str) -> Table:
        vectors = weights.stored(f"{kind}_embedding.weight", 2)
        ids, origin = self._ids(kind)
        return Table(fitted_ids(ids, origin, len(vectors), first_row=1), vectors[1:])

    def _ids(self, kind: str) -> tuple[Sequence[str], Path]:
        option = ITEM_IDS if kind == "item" else USER_IDS
        field = self.config.get(f"{kind.upper()}_ID_FIELD", f"{kind}_id")
        if (file := self.source.find(option, f"{option.key}.txt")) is not None:
            return read_ids(file, field), file
        if self.dataset is None:
            raise ExportError(
                f"the checkpoint has no {kind} ids. Pass {DATASET}, or "
                f"{option.flag} with dataset.field2id_token[{field!r}], one a line"
            )
        if field not in self._tokens:
            raise ExportError(f"{self.dataset} is not a RecBole dataset with a field {field}")
        return [str(token) for token in self._tokens[field]], self.dataset

    @cached_property
    def _tokens(self) -> dict[str, Sequence[object]]:
        assert self.dataset is not None
        return getattr(load_pickle(self.dataset, self.source.allows_pickle), "field2id_token", {})


def _sasrec(source: Source, weights: Weights) -> Graph:
    source.require(HEADS, ACTIVATION, LAYER_NORM_EPS)
    activation, eps = ACTIVATIONS[source[ACTIVATION]], source[LAYER_NORM_EPS]
    layers = []
    for part in weights.at("trm_encoder.layer").numbered():
        renamed = {}
        for kind in ("weight", "bias"):
            thirds = (f"multi_head_attention.{name}.{kind}" for name in ("query", "key", "value"))
            renamed[f"self_attn.in_proj_{kind}"] = torch.cat([part.take(key) for key in thirds])
            for ours, theirs in LAYER_PARTS.items():
                renamed[f"{ours}.{kind}"] = part.take(f"{theirs}.{kind}")
        inner_width, width = part.stored("feed_forward.dense_1.weight", 2).shape
        layer = transformer_layer(width, inner_width, source[HEADS], activation, eps)
        layers.append(part.fill(layer, renamed))
    positions = weights.embedding("position_embedding")
    return SasRec(positions, weights.layer_norm("LayerNorm", eps), layers).tower()


def _gru4rec(source: Source, weights: Weights) -> Graph:
    part = weights.at("gru_layers")
    gates, width = part.stored("weight_ih_l0", 2).shape
    depth = sum(name.startswith("weight_ih_l") for name in part.names())
    gru = part.fill(nn.GRU(width, gates // 3, depth, bias=False, batch_first=True))
    return Gru4Rec(gru, weights.linear("dense")).tower(source[LENGTH])
