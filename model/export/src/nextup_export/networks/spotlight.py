"""Spotlight's sequence networks, over the vectors of a history that is padded on the left."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from .parts import Activation


class Sequential(nn.Module):
    """Hands `reader` the sequence as Spotlight has it: a zero step, the pads, then the items."""

    def __init__(self, pad_row: Tensor, reader: nn.Module) -> None:
        super().__init__()
        self.pad_row = nn.Buffer(pad_row)
        self.reader = reader

    def forward(self, vectors: Tensor, mask: Tensor) -> object:
        steps = torch.where(mask[..., None] != 0, vectors, self.pad_row)
        return self.reader(functional.pad(steps, (0, 0, 1, 0)))


class Pooling(nn.Module):
    def forward(self, steps: Tensor) -> Tensor:
        return steps.sum(dim=1) / ((steps != 0).float().sum(dim=1) + 1)


class Lstm(nn.Module):
    def __init__(self, lstm: nn.LSTM) -> None:
        super().__init__()
        self.lstm = lstm

    def forward(self, steps: Tensor) -> Tensor:
        states: Tensor = self.lstm(steps)[0]
        return states[:, -1]


class Cnn(nn.Module):
    def __init__(
        self, layers: Sequence[nn.Conv1d], activation: Activation, has_residuals: bool
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.reaches = [(layer.kernel_size[0] - 1) * layer.dilation[0] for layer in layers]
        self.activation = activation
        self.has_residuals = has_residuals

    def forward(self, steps: Tensor) -> Tensor:
        states = steps.transpose(1, 2)
        for layer, reach in zip(self.layers, self.reaches, strict=True):
            found = self.activation(layer(functional.pad(states, (reach, 0))))
            states = found + states if self.has_residuals else found
        return states[:, :, -1]


class Mixture(nn.Module):
    """Gives the tastes to search with, and as its state the tastes and their attention vectors."""

    def __init__(self, lstm: Lstm, projection: nn.Linear) -> None:
        super().__init__()
        self.lstm = lstm
        self.projection = projection

    def forward(self, steps: Tensor) -> tuple[Tensor, Tensor]:
        state = self.projection(self.lstm(steps))
        return _halves(state, steps.shape[2])[0], state


class MixtureRanker(nn.Module):
    def forward(self, state: Tensor, vector: Tensor, bias: Tensor) -> Tensor:
        tastes, attention = _halves(state, vector.shape[1])
        shares = (attention * vector[:, None]).sum(dim=2).softmax(dim=1)
        return (shares * (tastes * vector[:, None]).sum(dim=2)).sum(dim=1) + bias


def _halves(state: Tensor, width: int) -> tuple[Tensor, Tensor]:
    vectors = state.reshape(-1, 2, state.shape[1] // width // 2, width)
    return vectors[:, 0], vectors[:, 1]
