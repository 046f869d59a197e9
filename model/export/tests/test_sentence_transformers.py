"""Against the sentence-transformers package, on a tiny BERT."""

from typing import Any

import pytest
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import (
    Dense,
    Normalize,
    Pooling,
    Transformer,
)
from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

from .server import assert_serves
from .support import CHECKPOINTS, items_and_cases, shake

PROMPTS = {"document": "Item for sale: ", "query": "Find: "}


def saved_model(folder, later_modules, **settings):
    sizes = {"vocab_size": 500, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1}
    bert = shake(BertModel(BertConfig.from_dict(sizes | {"num_attention_heads": 2})))
    bert.save_pretrained(folder / "bert")
    file = str(CHECKPOINTS / "recformer/tokenizer.json")
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=file, pad_token="<pad>", sep_token="</s>")
    tokenizer.save_pretrained(folder / "bert")
    transformer = Transformer(str(folder / "bert"), max_seq_length=24)
    model = SentenceTransformer(modules=[transformer, *later_modules], device="cpu", **settings)
    model.save(str(folder / "model"), create_model_card=False)
    return model


def assert_serves_like(model, bundle, prompts):
    titled = [item for item in items_and_cases("recformer")[0] if item["title"]][:30]
    items = [{"id": item["id"], "title": item["title"].strip()} for item in titled]
    vectors = model.encode([item["title"] for item in items], prompt=prompts["document"])
    asked: list[tuple[dict[str, Any], Any]] = []
    for row in (0, 7):
        asked.append(({"history": [items[row]["id"]]}, vectors[row]))
    for text in ("tent", "Copper frying pan for a café " * 9 + "kitchen"):
        asked.append(({"text": text}, model.encode(text, prompt=prompts["query"])))
    candidates = [item["id"] for item in items]
    cases = [
        {
            **request,
            "candidates": candidates,
            "scores": model.similarity(query, vectors)[0].tolist(),
        }
        for request, query in asked
    ]
    assert_serves(bundle, items, cases)


def test_dense_layers_and_prompts_that_stay_out_of_the_pooling(tmp_path, exported):
    modules = [Pooling(16, "mean", include_prompt=False), Dense(16, 10), Dense(10, 6), Normalize()]
    model = saved_model(tmp_path, modules, prompts=PROMPTS)
    assert_serves_like(model, exported("sentence-transformers", tmp_path / "model"), PROMPTS)


def test_every_pooling_under_a_dot_product_with_prompts_from_flags(tmp_path, exported):
    model = saved_model(tmp_path, [Pooling(16, Pooling.POOLING_MODES)], similarity_fn_name="dot")
    flags = ["--item-prompt", PROMPTS["document"], "--query-prompt", PROMPTS["query"]]
    bundle = exported("sentence-transformers", tmp_path / "model", *flags)
    assert_serves_like(model, bundle, PROMPTS)


@pytest.mark.parametrize(
    ("folder", "message"), [("model", "scores by euclidean"), ("bert", "has no modules.json")]
)
def test_a_model_that_a_bundle_cannot_follow_is_refused(folder, message, tmp_path, refusal):
    saved_model(tmp_path, [Pooling(16)], similarity_fn_name="euclidean")
    assert message in refusal("sentence-transformers", tmp_path / folder)
