"""Traces a network into an ONNX file, and checks the file against the network."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import onnxruntime
import torch
from onnx_ir import save
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, NameFixPass
from torch import Tensor, nn

from .errors import ExportError, explained
from .files import Json
from .scorer import run_network

T = TypeVar("T")

OPSET = 18
# An ONNX file is one protobuf message, which holds 2 GiB at most.
MOST_INLINE_BYTES = 1900 << 20
# Of an output's largest number, or of 1.
TOLERANCE = 2e-4
TRACED_ROWS = 3


class _Positional(nn.Module):
    """Gives every network the same signature, whatever its own."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: list[Tensor]) -> object:
        return self.network(*inputs)


def trace(
    network: nn.Module,
    example: Sequence[Tensor],
    varying_axes: Mapping[str, str | None],
    outputs: Sequence[str],
    path: Path,
) -> Json:
    """Returns the manifest's keys for the files written.

    `varying_axes` has each input's name, with the name of its second axis if that is dynamic.
    """
    axes = [{0: "batch"} | ({1: axis} if axis else {}) for axis in varying_axes.values()]
    with explained(f"PyTorch cannot export {type(network).__name__} to ONNX"), _quiet():
        program = torch.onnx.export(
            _Positional(network).eval(),
            (list(example),),
            input_names=list(varying_axes),
            output_names=list(outputs),
            dynamic_shapes=(axes,),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    # The metadata holds stack traces, with the paths of whoever exported.
    model = ClearMetadataAndDocStringPass()(program.model).model
    # An inner value may have the name of an input or an output.
    model = NameFixPass()(model).model
    weights = (value.const_value for value in model.graph.initializers.values())
    if sum(tensor.nbytes for tensor in weights if tensor is not None) <= MOST_INLINE_BYTES:
        save(model, path)
        return {"graph": path.name}
    data = f"{path.name}.data"
    save(model, path, external_data=data)
    return {"graph": path.name, "external_data": [data]}


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter's warnings are about its own internals. Verification judges its result."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)


class Session:
    def __init__(self, path: Path) -> None:
        self.name = path.name
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = torch.get_num_threads()
        onnxruntime.disable_telemetry_events()
        with explained(f"ONNX Runtime cannot load {self.name}"):
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        names = [declared.name for declared in self._session.get_inputs()]
        arrays = {name: tensor.numpy() for name, tensor in zip(names, inputs, strict=True)}
        with explained(f"{self.name} fails on inputs of shapes {_shapes(inputs)}"):
            return [torch.from_numpy(output) for output in self._session.run(None, arrays)]


def tracing_example(rows: Sequence[T], feed: Callable[[Sequence[T]], list[Tensor]]) -> list[Tensor]:
    """A batch of middling length. A size of 1 would be traced as a constant."""
    ordered = sorted(rows, key=lambda row: sum(tensor.numel() for tensor in feed([row])))
    middle = ordered[len(ordered) // 2]
    return feed([ordered[0], *[middle] * (TRACED_ROWS - 1)])


def verify(
    session: Session,
    network: nn.Module,
    rows: Sequence[T],
    feed: Callable[[Sequence[T]], list[Tensor]],
) -> None:
    """Each row must give what PyTorch gives for it alone, whatever shares its batch."""
    alone = [run_network(network, feed([row])) for row in rows]
    places = range(len(rows))
    together = [*places[:TRACED_ROWS], *places[-2:]]
    for batch in [*([place] for place in places), [places[-1], 0], together]:
        inputs = feed([rows[place] for place in batch])
        for number, found in enumerate(session.run(inputs)):
            expected = torch.cat([alone[place][number] for place in batch]).float()
            allowed = TOLERANCE * max(1.0, expected.abs().max().item())
            if found.shape != expected.shape or not (found - expected).abs().max() <= allowed:
                cause = "a size was traced as a constant, or padding or other rows change a result"
                raise ExportError(
                    f"{session.name} differs from the PyTorch network on inputs of shapes "
                    f"{_shapes(inputs)}: {cause}"
                )


def _shapes(tensors: Sequence[Tensor]) -> str:
    return ", ".join(str(list(tensor.shape)) for tensor in tensors)
