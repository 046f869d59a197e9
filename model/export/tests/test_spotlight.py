"""Other sizes, against the networks' definitions written out step by step."""

import json
import sys
import types

import torch
from torch import nn

from .server import assert_serves
from .support import CHECKPOINTS, bare_items, manifest, shake

ROWS, WIDTH, LENGTH = 21, 6, 7
HISTORIES = [[4], [9, 20, 1], list(range(1, 8)), list(range(3, 15))]
KERNELS, DILATIONS = (2, 4, 3), (2, 1, 3)


def with_tables(network):
    network.item_embeddings = nn.Embedding(ROWS, WIDTH)
    network.item_biases = nn.Embedding(ROWS, 1)
    return network


def cases_for(network, score, name=str):
    cases = []
    for history in HISTORIES:
        padded = ([0] * LENGTH + history)[-LENGTH:]
        steps = [torch.zeros(WIDTH), *network.item_embeddings.weight[padded]]
        scores = [
            (score(steps, network.item_embeddings.weight[row]) + network.item_biases.weight[row])
            for row in range(1, ROWS)
        ]
        case = {"history": [*map(name, history)], "candidates": [*map(name, range(1, ROWS))]}
        cases.append(case | {"scores": torch.cat(scores).tolist()})
    return cases


def test_a_whole_pickled_cnn_brings_its_settings(tmp_path, monkeypatch, exported):
    package = types.ModuleType("spotlight")
    for name, base in {"CNNNet": nn.Module, "ImplicitSequenceModel": object}.items():
        setattr(package, name, type(name, (base,), {"__module__": "spotlight"}))
    model = package.ImplicitSequenceModel()
    network = model._net = with_tables(package.CNNNet())
    vars(network).update(dilation=DILATIONS, nonlinearity=nn.functional.relu)
    network.residual_connections = False
    for number, kernel in enumerate(KERNELS):
        network.add_module(f"cnn_{number}", nn.Conv2d(WIDTH, WIDTH, (kernel, 1)))
    shake(network)
    with monkeypatch.context() as installed:
        installed.setitem(sys.modules, "spotlight", package)
        torch.save(model, tmp_path / "model.pt")

    def score(steps, vector):
        for number, dilation in enumerate(DILATIONS):
            layer = network.get_submodule(f"cnn_{number}")
            taps = layer.weight[..., 0].unbind(2)[::-1]
            pasts = [steps[at::-dilation] for at in range(len(steps))]
            steps = [(layer.bias + sum(map(torch.matmul, taps, past))).relu() for past in pasts]
        return steps[-1] @ vector

    bundle = exported("spotlight", tmp_path, "--allow-pickle", "--max-sequence-length", LENGTH)
    assert_serves(bundle, bare_items(range(1, ROWS)), cases_for(network, score))


def test_a_mixture_of_three_tastes_with_named_items(tmp_path, exported):
    network = with_tables(nn.Module())
    network.lstm = nn.LSTM(WIDTH, WIDTH)
    network.projection = nn.Conv1d(WIDTH, 6 * WIDTH, 1)
    torch.save(shake(network).state_dict(), tmp_path / "weights.pth")
    ids = {f"sku {row}": row for row in reversed(range(1, ROWS))}
    (tmp_path / "ids.json").write_text(json.dumps(ids))

    def score(steps, vector):
        last = network.lstm(torch.stack(steps))[0][-1]
        products = network.projection(last[:, None]).view(6, WIDTH) @ vector
        return products[3:].softmax(0) @ products[:3]

    flags = ["--max-sequence-length", LENGTH, "--item-ids", tmp_path / "ids.json"]
    cases = cases_for(network, score, "sku {}".format)
    assert_serves(exported("spotlight", tmp_path, *flags), bare_items(ids), cases)


def test_an_explicit_model_takes_a_link(exported):
    bundle = exported("spotlight", CHECKPOINTS / "spotlight-factorization", "--link", "sigmoid")
    assert manifest(bundle)["score"] == {"kind": "dot", "link": "sigmoid"}


def test_it_asks_for_all_that_a_state_dict_lacks(copied, refusal):
    message = refusal("spotlight", copied("spotlight-cnn", "settings.json"))
    for flag in ("max-sequence-length", "dilation", "nonlinearity", "residual-connections"):
        assert f"--{flag}" in message
