"""RecStudio's Deep & Cross Network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..weights import Weights
from .parts import Activation


class TokenList(nn.Module):
    """The mean over the ids that are not 0. An empty list gives zeros."""

    def __init__(self, table: nn.Embedding) -> None:
        super().__init__()
        self.table = table

    def forward(self, ids: Tensor) -> Tensor:
        present = (ids != 0).float()[..., None]
        total: Tensor = (self.table(ids) * present).sum(dim=1)
        return total / present.sum(dim=1).clamp(min=1)


class Number(nn.Module):
    """Scales in float64, because float32 holds a timestamp only to two minutes."""

    def __init__(self, center: float, spread: float, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.center = nn.Buffer(torch.tensor([center], dtype=torch.float64))
        self.spread = nn.Buffer(torch.tensor([spread], dtype=torch.float64))
        self.layers = nn.Sequential(*layers)

    def forward(self, values: Tensor) -> Tensor:
        vectors: Tensor = self.layers(((values[:, None] - self.center) / self.spread).float())
        return vectors


class _Cross(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.weight = nn.Buffer(weights.take("weight", 1))
        self.bias = nn.Buffer(weights.take("bias", 1))

    def forward(self, first: Tensor, crossed: Tensor) -> Tensor:
        return crossed + first * (crossed * self.weight).sum(dim=1, keepdim=True) + self.bias


class Dcn(nn.Module):
    def __init__(
        self, weights: Weights, fields: Sequence[nn.Module], activation: Activation, eps: float
    ) -> None:
        super().__init__()
        self.fields = nn.ModuleList(fields)
        self.crosses = nn.ModuleList(map(_Cross, weights.at("cross_net.cross").numbered()))
        blocks: list[nn.Sequential] = []
        mlp = weights.at("mlp.model")
        for place in mlp.children():
            if blocks and "running_mean" in mlp.at(place):
                blocks[-1].append(mlp.batch_norm(place, eps))
            else:
                blocks.append(nn.Sequential(mlp.linear(place)))
        self.blocks = nn.ModuleList(blocks)
        self.activation = activation
        self.output = weights.linear("fc")

    def forward(self, *values: Tensor) -> Tensor:
        embedded = [field(value) for field, value in zip(self.fields, values, strict=True)]
        first = crossed = deep = torch.cat(embedded, dim=1)
        for cross in self.crosses:
            crossed = cross(first, crossed)
        for block in self.blocks:
            deep = self.activation(block(deep))
        logits: Tensor = self.output(torch.cat([deep, crossed], dim=1))
        return logits[:, 0]
