"""Puts the Llama of an ONCE run together from its base model and its checkpoint."""

from pathlib import Path

from torch import Tensor, nn

from ..errors import ExportError, explained
from ..options import Option, integer, positive
from ..source import Source
from ..weights import Weights

BASE_MODEL = Option("base_model", str, "the Llama that training began with: a folder or a Hub name")
LORA_ALPHA = Option("lora_alpha", positive, "as in training, where the default is 128")
TUNE_FROM = Option("tune_from", integer, "the split layer, to check against the checkpoint")


def base_tokenizer(source: Source) -> Path:
    from transformers.utils.hub import cached_file

    # Read as it is: a tokenizer class of another version may rebuild it with other rules.
    base = _base(source)
    with explained(f"cannot get the tokenizer.json of {base}; see --base-model and --tokenizer"):
        found = cached_file(base, "tokenizer.json")
    if found is None:
        raise ExportError(f"{base} has no tokenizer.json; pass --tokenizer")
    return Path(found)


def tuned_llama(source: Source, weights: Weights) -> nn.Module:
    """In float32, with LoRA merged."""
    from transformers import AutoModel

    tuned = weights.at("item_op.transformer")
    tuned = tuned.at("base_model.model") if "base_model" in tuned else tuned
    base = _base(source)
    with explained(f"cannot load the base model {base}"):
        llama = AutoModel.from_pretrained(
            base, dtype="float32", attn_implementation="eager", trust_remote_code=False
        )
    if llama.config.model_type != "llama":
        raise ExportError(f"{base} is a {llama.config.model_type} model, not a Llama")

    parts = tuned.at("layers").numbered()
    frozen = _frozen_layers(source, len(llama.layers), len(parts))
    later = llama.layers[len(llama.layers) - len(parts) :]
    for layer, part in zip(later, parts, strict=True):
        part.fill(layer, _merged(source, part))
    llama.layers = nn.ModuleList([*llama.layers[:frozen], *later])
    llama.config.num_hidden_layers = len(llama.layers)
    tuned.at("norm").fill(llama.norm)
    tuned.ignore("embed_tokens")
    _take_token_table(weights.at("embedding_vocab_table"), llama.embed_tokens)
    network: nn.Module = llama
    return network


def _base(source: Source) -> str:
    name = source[BASE_MODEL]
    is_beside = BASE_MODEL.key not in source.flags and (source.folder / name).is_dir()
    return str(source.folder / name) if is_beside else name


def _frozen_layers(source: Source, depth: int, tuned: int) -> int:
    """A split at layer k runs the base model's layers before k, and skips k itself."""
    split = max(depth - tuned - 1, 0)
    stated = source.get(TUNE_FROM)
    if tuned > depth or stated not in (None, split, split - depth):
        detail = "" if stated is None else f" with {TUNE_FROM.flag} {stated}"
        raise ExportError(
            f"the checkpoint's {tuned} layers do not fit a base model of {depth}{detail}"
        )
    return split


def _merged(source: Source, layer: Weights) -> dict[str, Tensor]:
    merged = {}
    for key in layer.names():
        name, is_adapted, _ = key.partition(".lora_A.")
        if not is_adapted:
            continue
        adapted = layer.at(name)
        # Early versions of peft keep the frozen weight under its own name.
        frozen = adapted.at("base_layer") if "base_layer" in adapted else adapted
        down, up = (adapted.take(f"lora_{side}.default.weight", 2) for side in "AB")
        merged[f"{name}.weight"] = (
            frozen.take("weight") + source[LORA_ALPHA] / len(down) * up @ down
        )
        if "bias" in frozen:
            merged[f"{name}.bias"] = frozen.take("bias")
    return merged


def _take_token_table(tables: Weights, embedding: nn.Embedding) -> None:
    """Training looks tokens up in its own copy of the table, which it may have changed."""
    for name in tables.children():
        if name.startswith("llama"):
            tables.at(name).fill(embedding)
