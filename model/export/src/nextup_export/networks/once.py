"""ONCE's two towers."""

import torch
from torch import Tensor, nn

from ..weights import Weights
from .parts import check_heads


class _Summary(nn.Module):
    """A linear layer, then additive attention over the steps."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.linear = weights.linear("linear")
        encoder = weights.at("additive_attention.encoder")
        self.energy = nn.Sequential(encoder.linear(0), nn.Tanh(), encoder.linear(2))

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        steps: Tensor = self.linear(states)
        # Not a softmax: the epsilon shrinks the result where all energies are very low.
        shares = torch.where(mask[..., None] != 0, self.energy(steps).exp(), 0.0)
        total = shares.sum(dim=1, keepdim=True) + torch.finfo(torch.float32).eps
        return (steps * (shares / total)).sum(dim=1)


class ItemTower(nn.Module):
    def __init__(self, llama: nn.Module, weights: Weights) -> None:
        super().__init__()
        self.llama = llama
        self.summary = _Summary(weights)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        states = self.llama(input_ids=ids, attention_mask=mask, use_cache=False).last_hidden_state
        vectors: Tensor = self.summary(states, mask)
        return vectors


class UserTower(nn.Module):
    def __init__(self, weights: Weights, heads: int) -> None:
        super().__init__()
        attention = weights.at("multi_head_attention")
        width = attention.stored("in_proj_weight", 2).shape[1]
        check_heads(heads, width)
        self.attention = attention.fill(nn.MultiheadAttention(width, heads, batch_first=True))
        self.summary = _Summary(weights)

    def forward(self, vectors: Tensor, mask: Tensor) -> Tensor:
        states, _ = self.attention(vectors, vectors, vectors, mask == 0, need_weights=False)
        queries: Tensor = self.summary(states, mask)
        return queries
