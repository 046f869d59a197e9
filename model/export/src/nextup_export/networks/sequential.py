"""SASRec and GRU4Rec, over the vectors of a history that is padded on the right."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..model import Graph, History, Input
from .parts import Activation, check_heads, last_step

INPUTS = {"vectors": Input("history-vectors"), "lengths": Input("history-length")}


def transformer_layer(
    width: int, inner_width: int, heads: int, activation: Activation, eps: float
) -> nn.TransformerEncoderLayer:
    check_heads(heads, width)
    return nn.TransformerEncoderLayer(
        width, heads, inner_width, 0.0, activation, eps, batch_first=True
    )


class SasRec(nn.Module):
    def __init__(
        self, positions: nn.Embedding, input_norm: nn.Module, layers: Sequence[nn.Module]
    ) -> None:
        super().__init__()
        self.positions = positions
        self.input_norm = input_norm
        self.layers = nn.ModuleList(layers)

    def forward(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        steps = torch.arange(vectors.shape[1])
        states = self.input_norm(vectors + self.positions(steps))
        # Padding lies in every item's future, so this hides it too.
        future = steps[None, :] > steps[:, None]
        for layer in self.layers:
            states = layer(states, src_mask=future)
        return last_step(states, lengths)

    def tower(self) -> Graph:
        return Graph(self, INPUTS, history=History(self.positions.num_embeddings))


class Gru4Rec(nn.Module):
    def __init__(self, gru: nn.GRU, dense: nn.Linear) -> None:
        super().__init__()
        self.gru = gru
        self.dense = dense

    def forward(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        query: Tensor = self.dense(last_step(self.gru(vectors)[0], lengths))
        return query

    def tower(self, length: int) -> Graph:
        return Graph(self, INPUTS, history=History(length))
