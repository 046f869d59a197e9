"""Other sizes and settings, against stock PyTorch modules under RecStudio's names."""

import json

import pytest
import torch
from torch import nn

from .server import assert_serves
from .support import CHECKPOINTS, bare_items, edit_json, shake

IDS = [f"P{number}" for number in range(12)]
TAGS = ["[PAD]", "red", "new"]


def save(folder, name, network, config, vocabularies):
    saved = {"config": {"model": config}, "model": name, "parameters": network.state_dict()}
    torch.save(saved, folder / "2026-01-31.ckpt")
    (folder / "vocab.json").write_text(json.dumps(vocabularies))


def test_a_deeper_sasrec_reads_its_settings_from_the_checkpoint(tmp_path, exported):
    network, query = nn.Module(), nn.Module()
    layer = nn.TransformerEncoderLayer(9, 3, 14, layer_norm_eps=1e-2)
    table = network.item_encoder = query.item_encoder = nn.Embedding(len(IDS) + 1, 9)
    positions = query.position_emb = nn.Embedding(5, 9)
    encoder = query.transformer_layer = nn.TransformerEncoder(layer, 3, enable_nested_tensor=False)
    network.query_encoder = query
    config = {"head_num": 3, "activation": "relu", "layer_norm_eps": 1e-2}
    save(tmp_path, "SASRec", shake(network), config, {"item_id": ["[PAD]", *IDS]})

    cases = []
    for history in (IDS[:1], IDS[3:6], IDS[2:7], IDS[::-1]):
        rows = [IDS.index(name) + 1 for name in history[-5:]]
        future = nn.Transformer.generate_square_subsequent_mask(len(rows))
        states = encoder(table.weight[rows] + positions.weight[: len(rows)], future)
        scores = (table.weight[1:] @ states[-1]).tolist()
        cases.append({"history": history, "candidates": IDS, "scores": scores})
    assert_serves(exported("recstudio", tmp_path), bare_items(IDS), cases)


def test_a_plain_dcn_with_empty_lists_and_unknown_tokens(tmp_path, exported):
    norm, lift = nn.BatchNorm1d(1), nn.Linear(1, 4, bias=False)
    tags, skus = nn.Embedding(3, 4), nn.Embedding(len(IDS) + 1, 4)
    hour = nn.ModuleDict({"batch_norm_layer": norm, "weight": lift})
    cross = nn.ParameterDict({"weight": torch.randn(12), "bias": torch.randn(12)})
    mlp, output = nn.Sequential(nn.Dropout(), nn.Linear(12, 5), nn.Tanh()), nn.Linear(17, 1)
    embeddings = nn.ModuleDict({"tags": tags, "hour": hour, "sku": skus})
    network = nn.ModuleDict(
        {
            "embedding": nn.ModuleDict({"embeddings": embeddings}),
            "cross_net": nn.ModuleDict({"cross": nn.ModuleList([cross])}),
            "mlp": nn.ModuleDict({"model": mlp}),
            "fc": output,
        }
    )
    vocabularies = {"tags": TAGS, "sku": ["[PAD]", *IDS]}
    save(tmp_path, "DCN", shake(network), {"activation": "tanh"}, vocabularies)
    scaler = {"type": "MinMaxScaler", "min": -0.5, "scale": 0.125}
    fields = {
        "hour": {"type": "float", "source": "context", "scaler": scaler, "missing": 12},
        "sku": {"type": "token", "source": "item"},
        "tags": {"type": "token_seq", "source": "item", "max_len": 2},
    }
    # Each item's tags, and the rows that are averaged for them.
    tagged = {
        "P0": (["red", "new", "red"], [1, 2]),
        "P1": (["unheard of", "new"], [2]),
        "P2": ([], []),
        "not trained on": ("red", [1]),
    }

    def score(name, at):
        first = torch.cat(
            [
                tags.weight[tagged[name][1]].mean(0).nan_to_num(),
                lift(norm(torch.tensor([[at * 0.125 - 0.5]])))[0],
                skus.weight[IDS.index(name) + 1 if name in IDS else 0],
            ]
        )
        crossed = first + first * (first @ cross["weight"]) + cross["bias"]
        return output(torch.cat([mlp(first), crossed])).item()

    cases = [
        {"user": "u", "context": context, "candidates": list(tagged)}
        | {"scores": [score(name, at) for name in tagged]}
        for context, at in [({"hour": 7}, 7), ({}, 12)]
    ]
    items = [{"id": name, "tags": listed} for name, (listed, _) in tagged.items()]
    flags = ["--fields", json.dumps(fields), "--item-id-field", "sku"]
    assert_serves(exported("recstudio", tmp_path, *flags), items, cases)


@pytest.mark.parametrize(
    ("name", "left_out", "flag"),
    [
        ("recstudio-dcn", "settings.json", "--fields"),
        ("recstudio-dcn", "vocab.json", "--vocab"),
        ("recstudio-sasrec", "vocab.json", "--vocab"),
    ],
)
def test_it_asks_for_what_the_checkpoint_lacks(name, left_out, flag, copied, refusal):
    assert flag in refusal("recstudio", copied(name, left_out))


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (None, "has a field item_id; describe it in --fields"),
        ({"type": "token"}, "source of the field item_id must be one of item, user, context"),
        ({"type": "token_seq", "source": "item"}, "max_len of the field item_id"),
    ],
)
def test_a_field_must_be_described(field, message, refusal):
    fields = json.dumps({"item_id": field} if field else {})
    assert message in refusal("recstudio", CHECKPOINTS / "recstudio-dcn", "--fields", fields)


def test_a_vocabulary_must_fit_its_table(copied, refusal):
    folder = copied("recstudio-dcn")
    edit_json(folder / "vocab.json", device=["[PAD]", "phone"])
    assert "has 2 tokens, but the checkpoint has 4 rows" in refusal("recstudio", folder)


def test_another_model_with_the_same_weights_is_refused(copied, refusal):
    checkpoint = copied("recstudio-sasrec", "settings.json") / "model.ckpt"
    torch.save(torch.load(checkpoint) | {"model": "BERT4Rec"}, checkpoint)
    assert "must be one of dcn, sasrec, not 'BERT4Rec'" in refusal("recstudio", checkpoint)
