"""Other splits and sizes, and bundles of stored vectors."""

import json

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer
from transformers import LlamaConfig, LlamaModel

from .server import assert_serves
from .support import CHECKPOINTS, SERVER_FIXTURES, items_and_cases, manifest, run, shake

RUN = CHECKPOINTS / "once"
TOKENIZER = RUN / "llama/tokenizer.json"


def summary(weights, tower, steps):
    def weight(name):
        return weights[f"{tower}.{name}"]

    steps = steps @ weight("linear.weight").T + weight("linear.bias")
    hidden = steps @ weight("additive_attention.encoder.0.weight").T
    hidden = (hidden + weight("additive_attention.encoder.0.bias")).tanh()
    return (hidden @ weight("additive_attention.encoder.2.weight")[0]).softmax(0) @ steps


@pytest.mark.parametrize("is_split", [False, True])
def test_a_wider_llama_that_is_tuned_whole_or_not_at_all(is_split, tmp_path, exported):
    sizes = {"vocab_size": 500, "hidden_size": 48, "intermediate_size": 20, "num_hidden_layers": 2}
    config = LlamaConfig.from_dict(sizes | {"num_attention_heads": 6, "num_key_value_heads": 2})
    llama = shake(LlamaModel(config))
    llama.save_pretrained(tmp_path / "base")
    saved = torch.load(RUN / "model.pt")["model"]
    weights = {key: saved[key] for key in saved if "_op." in key and "transformer" not in key}
    weights["item_op.linear.weight"] = torch.randn(16, 48) / 7
    # A split at the last layer skips it, and leaves only the final norm to tune.
    if is_split:
        del llama.layers[1]
    tuned = shake(llama.norm).state_dict(prefix="norm.") if is_split else shake(llama).state_dict()
    for key, value in tuned.items():
        is_table = key == "embed_tokens.weight"
        weights[
            "embedding_vocab_table.llama2.weight" if is_table else f"item_op.transformer.{key}"
        ] = value
    torch.save({"model": weights}, tmp_path / "run.pt")

    tokenizer = Tokenizer.from_file(str(TOKENIZER))
    attention = torch.nn.MultiheadAttention(16, 2).requires_grad_(False)
    prefix = "user_op.multi_head_attention."
    attention.load_state_dict({key: weights[prefix + key] for key in attention.state_dict()})
    items = items_and_cases("once")[0][:10]
    vectors = []
    for item in items:
        name, title = (tokenizer.encode(s, add_special_tokens=False) for s in ("A:", item["title"]))
        states = llama(torch.tensor([name.ids + title.ids[:6]]), use_cache=False).last_hidden_state
        vectors.append(summary(weights, "item_op", states[0]))
    table, ids = torch.stack(vectors), [item["id"] for item in items]
    cases = []
    for length in (1, 3, 7):
        history = table[:length][-3:]
        query = summary(weights, "user_op", attention(history, history, history)[0])
        cases.append(
            {"history": ids[:length], "candidates": ids, "scores": (table @ query).tolist()}
        )

    inputs = json.dumps([{"text": "A:"}, {"attribute": "title", "max_tokens": 6}])
    files = ["--base-model", tmp_path / "base", "--tokenizer", TOKENIZER, "--item-inputs", inputs]
    user = ["--num-user-heads", 2, "--max-history", 3, "--history-keeps", "last"]
    assert_serves(exported("once", tmp_path, *files, *user), items, cases)


def test_stored_vectors_serve_without_the_llama(tmp_path, copied, exported):
    first = tmp_path / "first"
    catalogue = SERVER_FIXTURES / "once/items.jsonl"
    assert run("once", RUN, first, "--items", catalogue, "--encoder", "false") == 0
    assert manifest(first)["item"]["kind"] == "table"

    stored = ["--item-vectors", first / "items.npy", "--item-ids", first / "items.ids"]
    bundle = exported("once", copied("once", "llama"), *stored, "--encoder", "false")
    assert_serves(bundle, *items_and_cases("once"))


def test_stored_vectors_must_be_as_wide_as_the_user_tower(tmp_path, refusal):
    np.save(tmp_path / "vectors.npy", np.ones((2, 5), np.float32))
    (tmp_path / "ids").write_text("a\nb\n")
    stored = ["--item-vectors", tmp_path / "vectors.npy", "--item-ids", tmp_path / "ids"]
    assert "have width 5, and the user tower reads 16" in refusal("once", RUN, *stored)


def test_it_asks_for_what_the_checkpoint_lacks(copied, refusal):
    message = refusal("once", copied("once", "settings.json"))
    for flag in ("base-model", "item-inputs", "lora-alpha", "num-user-heads", "history-keeps"):
        assert f"--{flag}" in message


def test_a_split_that_does_not_fit_the_base_model_is_refused(refusal):
    assert "2 layers do not fit a base model of 4" in refusal("once", RUN, "--tune-from", 2)
