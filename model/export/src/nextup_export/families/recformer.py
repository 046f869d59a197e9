"""Recformer: one Longformer for items and histories."""

from ..errors import ExportError
from ..files import read_ids, read_object
from ..model import Graph, History, Input, Model, Score, Table
from ..networks.parts import ACTIVATIONS
from ..networks.recformer import Recformer
from ..options import CHECKPOINT, Option, count, counts, integer, one_of, path, positive
from ..pickles import load_checkpoint
from ..recipe import Group, Piece, Recipe, load_tokenizer
from ..source import Source, fitted_ids
from ..weights import Weights

CONFIG = Option("config", path, "the Longformer's config.json")
TOKENIZER = Option("tokenizer", path, "the Longformer's tokenizer.json")
ITEM_MAP = Option("smap", path, "the smap.json that numbers the items")
ATTRIBUTES = Option("max_attr_num", count, "attributes an item; finetune.py sets 3")
ATTRIBUTE_TOKENS = Option("max_attr_length", count, "tokens an attribute; finetune.py sets 32")
TOKENS = Option("max_token_num", count, "tokens a history; finetune.py sets 1024")
WINDOW = Option("attention_window", counts, "for all layers or each; finetune.py sets 64")
TEMPERATURE = Option("temp", positive, "what divides the cosine; finetune.py sets 0.05")
HEADS = Option("num_attention_heads", count, "as in config.json; longformer-base-4096 has 12")
ACTIVATION = Option("hidden_act", one_of(*ACTIVATIONS), "as in config.json, else gelu")
LAYER_NORM_EPS = Option("layer_norm_eps", positive, "as in config.json, else 1e-5")
BOS_ID = Option("bos_token_id", integer, "as in config.json, else 0")
PAD_ID = Option("pad_token_id", integer, "as in config.json, else 1")
REQUIRED = (ATTRIBUTES, ATTRIBUTE_TOKENS, TOKENS, WINDOW, TEMPERATURE, HEADS)
OPTIONS = [
    CHECKPOINT,
    CONFIG,
    TOKENIZER,
    ITEM_MAP,
    *REQUIRED,
    ACTIVATION,
    LAYER_NORM_EPS,
    BOS_ID,
    PAD_ID,
]

NAME_TYPE, VALUE_TYPE = 1, 2
INPUTS = {
    "input_ids": Input("token-ids"),
    "attention_mask": Input("token-mask"),
    "token_type_ids": Input("token-types"),
    "item_position_ids": Input("token-items"),
}


def read(source: Source) -> Model:
    file = source.checkpoint("best_model.bin", "*.bin", "*.pt")
    weights = Weights.of(load_checkpoint(file, source.allows_pickle), file)
    encoder = weights.at("longformer") if "longformer" in weights else weights
    encoder.stored("embeddings.item_position_embeddings.weight")
    _add_config(source)
    source.expect(pooler_type="cls", history_keeps="last")
    source.require(*REQUIRED)

    network = _network(source, encoder)
    recipe = _recipe(source, network)
    stored = None
    # Late training freezes this table and goes on tuning the encoder, so its rows must win.
    if "item_embedding" in weights:
        vectors = weights.stored("item_embedding.weight", 2)
        item_map = source.file(ITEM_MAP, "smap.json")
        stored = Table(fitted_ids(read_ids(item_map), item_map, len(vectors)), vectors)
    weights.ignore("lm_head")
    weights.check_all_taken()
    history = History(network.item_positions.num_embeddings - 1, order="newest-first")
    return Model(
        item=Graph(network, INPUTS, tokens=recipe, stored=stored),
        user=Graph(network, INPUTS, tokens=recipe, history=history),
        score=Score("cosine", scale=1 / source[TEMPERATURE]),
    )


def _add_config(source: Source) -> None:
    if (file := source.find(CONFIG, "config.json")) is not None:
        config = read_object(file)
        if ATTRIBUTES.key not in config:
            # It is the base model's, whose window the training script replaces.
            config.pop(WINDOW.key, None)
        source.add_saved(file, config)


def _network(source: Source, encoder: Weights) -> Recformer:
    depth = len(encoder.at("encoder.layer").numbered())
    windows = source[WINDOW] * (depth if len(source[WINDOW]) == 1 else 1)
    if len(windows) != depth:
        raise ExportError(f"{WINDOW.flag} has {len(windows)} values for {depth} layers")
    return Recformer(
        encoder,
        windows=windows,
        heads=source[HEADS],
        activation=ACTIVATIONS[source.get_or(ACTIVATION, "gelu")],
        eps=source.get_or(LAYER_NORM_EPS, 1e-5),
        pad_id=source.get_or(PAD_ID, 1),
    )


def _recipe(source: Source, network: Recformer) -> Recipe:
    tokenizer = source.file(TOKENIZER, "tokenizer.json")
    tokens, rows = load_tokenizer(tokenizer).get_vocab_size(), network.words.num_embeddings
    if tokens > rows:
        raise ExportError(f"{tokenizer} has {tokens} tokens, but the checkpoint has {rows}")
    positions = network.positions.num_embeddings - network.pad_id - 1
    if source[TOKENS] > positions:
        raise ExportError(f"{TOKENS.flag} is over the checkpoint's {positions} positions")
    attributes = (
        [Piece(name_at=place, type=NAME_TYPE), Piece(value_at=place, type=VALUE_TYPE)]
        for place in range(source[ATTRIBUTES])
    )
    return Recipe(
        tokenizer=tokenizer,
        groups=[Group(pieces, source[ATTRIBUTE_TOKENS]) for pieces in attributes],
        max_tokens=source[TOKENS],
        prefix=[source.get_or(BOS_ID, 0)],
        pad_id=network.pad_id,
    )
