"""What several networks share."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from ..errors import ExportError

Activation = Callable[[Tensor], Tensor]

ACTIVATIONS: dict[str, Activation] = {
    "gelu": functional.gelu,
    "gelu_new": partial(functional.gelu, approximate="tanh"),
    "identity": torch.clone,
    "leakyrelu": functional.leaky_relu,
    "relu": functional.relu,
    "sigmoid": torch.sigmoid,
    "silu": functional.silu,
    "swish": functional.silu,
    "tanh": torch.tanh,
}


def check_heads(heads: int, width: int) -> None:
    if width % heads:
        raise ExportError(f"{heads} attention heads do not divide the width of {width}")


def last_step(states: Tensor, lengths: Tensor) -> Tensor:
    """Each row's state at its last item, in a batch padded on the right."""
    places = (lengths - 1).view(-1, 1, 1).expand(-1, 1, states.shape[2])
    return states.gather(1, places).squeeze(1)
