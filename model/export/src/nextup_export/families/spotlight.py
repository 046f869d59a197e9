"""Spotlight: pooling, LSTM, CNN, mixture and factorization."""

from torch import nn

from ..errors import ExportError
from ..model import Graph, History, Input, Model, Score, Table
from ..networks.parts import ACTIVATIONS
from ..networks.spotlight import Cnn, Lstm, Mixture, MixtureRanker, Pooling, Sequential
from ..options import CHECKPOINT, ITEM_IDS, USER_IDS, Option, boolean, count, counts, one_of
from ..pickles import StandIn, load_checkpoint
from ..source import Source
from ..weights import Weights

LENGTH = Option("max_sequence_length", count, "as given to to_sequence, where the default is 10")
DILATION = Option("dilation", counts, "of a CNN, for all layers or for each, as in 1,2,4")
NONLINEARITY = Option("nonlinearity", one_of("tanh", "relu"), "of a CNN: tanh or relu")
RESIDUALS = Option("residual_connections", boolean, "of a CNN: true or false")
LINK = Option("link", one_of("none", "sigmoid", "exp"), "sigmoid or exp for an explicit model")
OPTIONS = [CHECKPOINT, ITEM_IDS, USER_IDS, LENGTH, DILATION, NONLINEARITY, RESIDUALS, LINK]

LINKS_OF_LOSSES = {"logistic": "sigmoid", "poisson": "exp"}


def read(source: Source) -> Model:
    weights = _weights(source)
    if "user_embeddings" in weights:
        model = Model(
            item=_table(source, weights, "item"),
            user=_table(source, weights, "user"),
            score=Score(link=source.get_or(LINK, "none")),
        )
    else:
        model = _sequence_model(source, weights)
    weights.check_all_taken()
    return model


def _weights(source: Source) -> Weights:
    path = source.checkpoint("state_dict.pt", "*.pt", "*.pth")
    saved = load_checkpoint(path, source.allows_pickle)
    if not isinstance(saved, nn.Module):
        return Weights.of(saved, path)
    # `torch.save(model)` keeps the settings too, as attributes.
    network = getattr(saved, "_net", saved)
    if not isinstance(network, StandIn):
        raise ExportError(f"{path} does not hold a fitted Spotlight model")
    settings = {key: vars(network).get(key) for key in (DILATION.key, RESIDUALS.key)}
    settings[NONLINEARITY.key] = getattr(vars(network).get("nonlinearity"), "__name__", None)
    settings[LINK.key] = LINKS_OF_LOSSES.get(getattr(saved, "_loss", ""))
    source.add_saved(path, settings)
    return Weights.of(network.state_dict(), path)


def _table(source: Source, weights: Weights, kind: str, first_row: int = 0) -> Table:
    vectors = weights.stored(f"{kind}_embeddings.weight", 2)
    bias = weights.stored(f"{kind}_biases.weight", 2)
    ids = source.ids(ITEM_IDS if kind == "item" else USER_IDS, len(vectors), first_row)
    return Table(ids, vectors[first_row:], bias[first_row:, 0])


def _sequence_model(source: Source, weights: Weights) -> Model:
    source.expect(padding="left", history_keeps="last")
    pad_row = weights.stored("item_embeddings.weight", 2)[0].float().clone()
    reader = _reader(source, weights, len(pad_row))
    user = Graph(
        Sequential(pad_row, reader),
        {"vectors": Input("history-vectors"), "mask": Input("history-mask")},
        # The number of pads changes the result.
        history=History(source[LENGTH], padding="left", fixed=True),
    )
    ranker = None
    if isinstance(reader, Mixture):
        sources = {"state": "user-state", "vector": "item-vector", "bias": "item-bias"}
        ranker = Graph(MixtureRanker(), {name: Input(each) for name, each in sources.items()})
    return Model(item=_table(source, weights, "item", first_row=1), user=user, ranker=ranker)


def _reader(source: Source, weights: Weights, width: int) -> nn.Module:
    if "cnn_0" in weights:
        return _cnn(source, weights, width)
    if "lstm" not in weights:
        return Pooling()
    lstm = Lstm(weights.at("lstm").fill(nn.LSTM(width, width, batch_first=True)))
    if "projection" not in weights:
        return lstm
    # A convolution of width 1 is a linear layer.
    matrix = weights.take("projection.weight", 3).flatten(1)
    projection = weights.at("projection").fill(nn.Linear(width, len(matrix)), {"weight": matrix})
    return Mixture(lstm, projection)


def _cnn(source: Source, weights: Weights, width: int) -> Cnn:
    source.require(LENGTH, DILATION, NONLINEARITY, RESIDUALS)
    depth = sum(child.startswith("cnn_") for child in weights.children())
    dilations = source[DILATION] * (depth if len(source[DILATION]) == 1 else 1)
    if len(dilations) < depth:
        raise ExportError(f"{DILATION.flag} has {len(dilations)} values for {depth} layers")
    layers = []
    for number, dilation in enumerate(dilations[:depth]):
        part = weights.at(f"cnn_{number}")
        kernel = part.take("weight", 4).flatten(2)
        layer = nn.Conv1d(width, width, kernel.shape[2], dilation=dilation)
        layers.append(part.fill(layer, {"weight": kernel}))
    return Cnn(layers, ACTIVATIONS[source[NONLINEARITY]], source[RESIDUALS])
