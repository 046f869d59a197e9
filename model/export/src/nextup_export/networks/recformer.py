"""Recformer's Longformer, as plain masked attention.

Longformer's own chunked attention traces into a graph that is wrong at other lengths.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..weights import Weights
from .parts import Activation, check_heads


class _Attention(nn.Module):
    def __init__(self, weights: Weights, suffix: str, heads: int) -> None:
        super().__init__()
        self.query = weights.linear(f"query{suffix}")
        self.key = weights.linear(f"key{suffix}")
        self.value = weights.linear(f"value{suffix}")
        check_heads(heads, self.query.out_features)
        self.heads = heads
        self.head_width = self.query.out_features // heads

    def forward(self, asking: Tensor, states: Tensor, visible: Tensor) -> Tensor:
        queries = self._by_head(self.query(asking)) / self.head_width**0.5
        scores = queries @ self._by_head(self.key(states)).transpose(2, 3)
        shares = torch.where(visible[:, None], scores, torch.finfo(scores.dtype).min).softmax(3)
        return (shares @ self._by_head(self.value(states))).transpose(1, 2).flatten(2)

    def _by_head(self, states: Tensor) -> Tensor:
        return torch.unflatten(states, 2, (self.heads, self.head_width)).transpose(1, 2)


class _Layer(nn.Module):
    def __init__(
        self, weights: Weights, window: int, heads: int, activation: Activation, eps: float
    ) -> None:
        super().__init__()
        self.reach = window // 2
        self.nearby = _Attention(weights.at("attention.self"), "", heads)
        self.overall = _Attention(weights.at("attention.self"), "_global", heads)
        self.mix = weights.linear("attention.output.dense")
        self.mix_norm = weights.layer_norm("attention.output.LayerNorm", eps)
        self.widen = weights.linear("intermediate.dense")
        self.activation = activation
        self.narrow = weights.linear("output.dense")
        self.norm = weights.layer_norm("output.LayerNorm", eps)

    def forward(self, states: Tensor, mask: Tensor, first_only: bool) -> Tensor:
        attended = self.overall(states[:, :1], states, mask[:, None])
        if first_only:
            states = states[:, :1]
        else:
            steps = torch.arange(states.shape[1])
            in_reach = ((steps[:, None] - steps).abs() <= self.reach) | (steps == 0)
            nearby = self.nearby(states, states, in_reach & mask[:, None])
            attended = torch.where((steps == 0)[:, None], attended, nearby)
        mixed = self.mix_norm(self.mix(attended) + states)
        result: Tensor = self.norm(self.narrow(self.activation(self.widen(mixed))) + mixed)
        return result


class Recformer(nn.Module):
    def __init__(
        self,
        weights: Weights,
        *,
        windows: Sequence[int],
        heads: int,
        activation: Activation,
        eps: float,
        pad_id: int,
    ) -> None:
        super().__init__()
        embeddings = weights.at("embeddings")
        embeddings.ignore("position_ids")
        self.words = embeddings.embedding("word_embeddings")
        self.positions = embeddings.embedding("position_embeddings")
        self.types = embeddings.embedding("token_type_embeddings")
        self.item_positions = embeddings.embedding("item_position_embeddings")
        self.norm = embeddings.layer_norm("LayerNorm", eps)
        self.pad_id = pad_id
        layers = zip(weights.at("encoder.layer").numbered(), windows, strict=True)
        self.layers = nn.ModuleList(_Layer(*layer, heads, activation, eps) for layer in layers)

    def forward(self, ids: Tensor, mask: Tensor, types: Tensor, items: Tensor) -> Tensor:
        counted = (ids != self.pad_id).long()
        positions = counted.cumsum(dim=1) * counted + self.pad_id
        states: Tensor = self.norm(
            self.words(ids)
            + self.positions(positions)
            + self.types(types)
            + self.item_positions(items)
        )
        for number, layer in enumerate(self.layers, 1):
            # Only the first token's last state is read.
            states = layer(states, mask != 0, first_only=number == len(self.layers))
        return states[:, 0]
