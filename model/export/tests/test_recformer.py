"""Other sizes, against the Longformer of the transformers package."""

import torch
from tokenizers import Tokenizer
from transformers import LongformerConfig, LongformerModel

from .server import assert_serves
from .support import CHECKPOINTS, edit_json, items_and_cases, shake

TOKENIZER = CHECKPOINTS / "recformer/tokenizer.json"


def test_a_run_that_is_described_by_flags_and_has_no_item_table(tmp_path, exported):
    sizes = {"vocab_size": 500, "hidden_size": 18, "intermediate_size": 20, "type_vocab_size": 4}
    shape = {"num_hidden_layers": 3, "num_attention_heads": 3, "attention_window": [4, 12, 6]}
    config = LongformerConfig.from_dict(sizes | shape | {"max_position_embeddings": 70})
    config.layer_norm_eps = 1e-5
    longformer = shake(LongformerModel(config, add_pooling_layer=False))
    item_positions = torch.randn(6, 18)
    weights = {f"longformer.{key}": value for key, value in longformer.state_dict().items()}
    weights["longformer.embeddings.item_position_embeddings.weight"] = item_positions
    torch.save(weights, tmp_path / "pretrained.bin")
    tokenizer = Tokenizer.from_file(str(TOKENIZER))

    def encode(history):
        tokens = [(0, 0, 0)]
        for place, item in enumerate(history[::-1][:5], 1):
            for attribute in list(item.items())[1:3]:
                name, value = (tokenizer.encode(s, add_special_tokens=False).ids for s in attribute)
                tokens += ([(i, 1, place) for i in name] + [(i, 2, place) for i in value])[:9]
        ids, types, places = torch.tensor([tokens[:50]]).unbind(2)
        states = longformer(
            inputs_embeds=longformer.embeddings.word_embeddings(ids) + item_positions[places],
            token_type_ids=types,
            global_attention_mask=(places == 0).long(),
        ).last_hidden_state
        return states[0, 0] / states[0, 0].norm()

    items = items_and_cases("recformer")[0][:12]
    vectors = torch.stack([encode([item]) for item in items])
    cases = [
        {
            "history": [item["id"] for item in history],
            "candidates": [item["id"] for item in items],
            "scores": (vectors @ encode(history) / 0.1).tolist(),
        }
        for history in (items[:1], items[4:6], items[6:10], items)
    ]
    limits = ["--max-attr-num", 2, "--max-attr-length", 9, "--max-token-num", 50]
    network = ["--attention-window", "4,12,6", "--num-attention-heads", 3, "--temp", 0.1]
    bundle = exported("recformer", tmp_path, "--tokenizer", TOKENIZER, *limits, *network)
    assert_serves(bundle, items, cases)


def test_the_base_models_window_is_not_taken_for_the_runs(copied, refusal):
    folder = copied("recformer", "settings.json")
    (folder / "config.json").write_text('{"attention_window": 512, "num_attention_heads": 4}')
    message = refusal("recformer", folder)
    assert "--attention-window" in message and "--max-attr-num" in message
    assert "--num-attention-heads" not in message


def test_an_item_table_needs_its_map(copied, refusal):
    assert "--smap" in refusal("recformer", copied("recformer", "smap.json"))


def test_limits_must_fit_the_checkpoint(refusal):
    folder = CHECKPOINTS / "recformer"
    assert "256 positions" in refusal("recformer", folder, "--max-token-num", 1024)
    assert "5 attention heads" in refusal("recformer", folder, "--num-attention-heads", 5)
    assert "3 values for 2 layers" in refusal("recformer", folder, "--attention-window", "8,8,8")


def test_another_pooling_is_refused(copied, refusal):
    folder = copied("recformer")
    edit_json(folder / "config.json", pooler_type="avg")
    assert "pooler_type is 'avg'" in refusal("recformer", folder)
