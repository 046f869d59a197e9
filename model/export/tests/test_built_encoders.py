"""The graphs that the server builds from weights, against sentence-transformers.

The graph for CUDA runs on the CPU's provider here, which proves its arithmetic.
"""

import json
import shutil
import subprocess

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import (
    Dense,
    Normalize,
    Pooling,
    Transformer,
)

from .server import BINARY
from .support import CHECKPOINTS, items_and_cases, shake, write_lines

LEAST_COSINE = {"fp32": 0.9999, "fp16": 0.999, "int8": 0.98}
SIZES = {"vocab_size": 500, "max_position_embeddings": 162, "pad_token_id": 1}
BERT = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
BERT |= {"num_attention_heads": 2}
DISTILBERT = {"dim": 32, "hidden_dim": 48, "n_layers": 2, "n_heads": 2}
TITLES = [item["title"].strip() for item in items_and_cases("recformer")[0] if item["title"]][:12]
TEXTS = [*TITLES, "a", "tent <pad> poles", " ".join(TITLES * 3)]


def nextup(folder, *arguments):
    settings = ["--data-dir", folder / "data", "--device", "cpu", "--json"]
    return subprocess.run([BINARY, *arguments, *settings], capture_output=True, text=True)


def encode(folder, *flags):
    """The vectors of TEXTS, and the folder of the bundle that made them."""
    items = [{"id": number, "title": text} for number, text in enumerate(TEXTS)]
    nextup(folder, "import", "items", write_lines(folder / "items.jsonl", items))
    done = nextup(folder, "reindex", "--whitening", "off", *flags)
    assert done.returncode == 0, done.stderr
    generation = folder / f"data/generations/{json.loads(done.stdout)['id']}"
    vectors = np.fromfile(generation / "index/vectors.f32", np.float32)
    return vectors.reshape(len(TEXTS), -1), generation / "model"


def assert_encodes_like(expected, source, folder, precisions):
    def check(vectors, precision, graph):
        lengths = np.linalg.norm(vectors, axis=1), np.linalg.norm(expected, axis=1)
        cosines = np.sum(vectors * expected, axis=1) / lengths[0] / lengths[1]
        assert cosines.min() >= LEAST_COSINE[precision], (precision, graph)
        assert lengths[0] == pytest.approx(lengths[1], rel=0.05 if precision == "int8" else 0.01)

    for precision in precisions:
        vectors, bundle = encode(folder, "--model", source, "--precision", precision)
        check(vectors, precision, "cpu")
        if precision != "int8":
            manifest = shutil.copytree(bundle, folder / precision) / "bundle.toml"
            manifest.write_text(manifest.read_text().replace("cpu.onnx", "cuda.onnx"))
            check(encode(folder, "--model", manifest.parent)[0], precision, "cuda")


def saved_model(folder, family, settings, modules, **options):
    network = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(family, **SIZES | settings)
    )
    shake(network).save_pretrained(folder / "network")
    file = str(CHECKPOINTS / "recformer/tokenizer.json")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=file, pad_token="<pad>", sep_token="</s>"
    )
    tokenizer.save_pretrained(folder / "network")
    transformer = Transformer(str(folder / "network"), max_seq_length=160)
    model = SentenceTransformer(
        modules=[transformer, *modules], device="cpu", similarity_fn_name="dot", **options
    )
    model.save(str(folder / "model"), create_model_card=False)
    return model


FAMILIES = {
    "bert": (BERT | {"hidden_act": "relu"}, lambda: [Pooling(32, "max")]),
    "distilbert": (
        DISTILBERT,
        lambda: [Pooling(32, "cls"), Dense(32, 24), Dense(24, 16, False, torch.nn.GELU())],
    ),
    "roberta": (BERT | {"hidden_act": "gelu_new"}, lambda: [Pooling(32, "lasttoken")]),
    "xlm-roberta": (BERT, lambda: [Pooling(32, "weightedmean", include_prompt=False)]),
    "mpnet": (BERT, lambda: [Pooling(32, "mean_sqrt_len_tokens"), Normalize()]),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_with_its_modules_and_prompt(family, tmp_path):
    settings, modules = FAMILIES[family]
    model = saved_model(tmp_path, family, settings, modules(), prompts={"document": "For sale: "})
    assert_encodes_like(model.encode_document(TEXTS), tmp_path / "model", tmp_path, LEAST_COSINE)


def test_the_default_model(tmp_path):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    expected = SentenceTransformer(name, device="cpu").encode(TEXTS)
    assert_encodes_like(expected, f"hf:{name}", tmp_path, LEAST_COSINE)


def test_another_architecture_is_pointed_to_the_exporter(tmp_path):
    saved_model(tmp_path, "electra", BERT | {"embedding_size": 16}, [Pooling(32)])
    refused = nextup(tmp_path, "doctor", "--model", tmp_path / "model")
    assert refused.returncode == 1
    assert '"electra"' in refused.stderr and "nextup-export sentence-transformers" in refused.stderr
