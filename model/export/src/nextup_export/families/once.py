"""ONCE, from Legommenders: a Llama over an item's text, and attention over a history."""

import dataclasses
import logging
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np

from ..errors import ExportError, explained
from ..feeds import Row, feed
from ..files import read_ids, read_records
from ..model import Graph, History, Input, Model, Table
from ..networks.once import ItemTower, UserTower
from ..options import CHECKPOINT, ITEM_IDS, Option, boolean, checked, count, objects, one_of, path
from ..pickles import load_checkpoint
from ..recipe import Group, Piece, Recipe
from ..scorer import run_in_pytorch
from ..source import Source
from ..weights import Weights
from .once_llama import BASE_MODEL, LORA_ALPHA, TUNE_FROM, base_tokenizer, tuned_llama

log = logging.getLogger(__name__)

ITEM_INPUTS = Option(
    "item_inputs",
    objects,
    'the prompt, as in [{"text": "Title: "}, {"attribute": "title", "max_tokens": 50}]',
)
TOKENIZER = Option("tokenizer", path, "a tokenizer.json, in place of the base model's")
USER_HEADS = Option("num_user_heads", count, "the user tower's attention heads")
HISTORY = Option("max_history", count, "how many items of a history were read")
KEEPS = Option("history_keeps", one_of("first", "last"), "first, or last for versions of 2024")
ITEMS = Option("items", path, "JSON Lines of items to encode now and store")
ITEM_VECTORS = Option("item_vectors", path, "a .npy file of vectors to store, with --item-ids")
ENCODER = Option("encoder", boolean, "false leaves the Llama out, and serves stored vectors only")
OPTIONS = [
    CHECKPOINT,
    BASE_MODEL,
    TOKENIZER,
    ITEM_INPUTS,
    LORA_ALPHA,
    TUNE_FROM,
    USER_HEADS,
    HISTORY,
    KEEPS,
    ITEMS,
    ITEM_VECTORS,
    ITEM_IDS,
    ENCODER,
]

# Training cuts no attribute that has no limit of its own, but a server needs a bound.
MOST_TOKENS_OF_AN_ATTRIBUTE = 128
BATCH_ROWS = 16
USER_INPUT = "user_op.multi_head_attention.in_proj_weight"


def read(source: Source) -> Model:
    file = source.checkpoint("model.pt", "*.pt")
    weights = Weights.of(load_checkpoint(file, source.allows_pickle), file, "model")
    weights.stored(USER_INPUT)
    source.expect(user_operator="Attention", predictor="Dot")
    source.expect(use_cls_token=False, use_sep_token=False)
    item = _item_tower(source, weights)
    user = Graph(
        UserTower(weights.at("user_op"), source[USER_HEADS]),
        {"vectors": Input("history-vectors"), "mask": Input("history-mask")},
        history=History(source[HISTORY], keep=source[KEEPS]),
    )
    weights.ignore("embedding_vocab_table")
    weights.check_all_taken()
    return Model(item=item, user=user)


def _item_tower(source: Source, weights: Weights) -> Graph | Table:
    vectors, items = source.get(ITEM_VECTORS), source.get(ITEMS)
    keeps_encoder = source.get_or(ENCODER, True)
    if vectors and items:
        raise ExportError(f"pass {ITEM_VECTORS.flag} or {ITEMS.flag}, not both")
    if not (keeps_encoder or vectors or items):
        raise ExportError(f"with no encoder, pass {ITEM_VECTORS.flag} or {ITEMS.flag}")
    stored = _given_table(source, vectors, weights) if vectors else None
    if stored and not keeps_encoder:
        source.require(USER_HEADS, HISTORY, KEEPS)
        weights.ignore("item_op")
        return stored

    lora = [LORA_ALPHA] if any(".lora_A." in name for name in weights.names()) else []
    source.require(BASE_MODEL, ITEM_INPUTS, *lora, USER_HEADS, HISTORY, KEEPS)
    recipe = _recipe(source)
    network = ItemTower(tuned_llama(source, weights), weights.at("item_op")).eval()
    inputs = {"input_ids": Input("token-ids"), "attention_mask": Input("token-mask")}
    encoder = Graph(network, inputs, tokens=recipe)
    stored = _encoded_table(encoder, items) if items else stored
    return stored if stored and not keeps_encoder else dataclasses.replace(encoder, stored=stored)


def _recipe(source: Source) -> Recipe:
    groups = []
    for part in source[ITEM_INPUTS]:
        if not isinstance(part, dict) or ("text" in part) == ("attribute" in part):
            raise ExportError(f"each part of {ITEM_INPUTS.flag} has a text or an attribute")
        if "text" in part:
            groups.append(Group([Piece(text=str(part["text"]))]))
        else:
            limit = part.get("max_tokens") or MOST_TOKENS_OF_AN_ATTRIBUTE
            limit = checked(count, limit, f"max_tokens of {part['attribute']}")
            groups.append(Group([Piece(field=str(part["attribute"]))], limit))
    limits = sum(group.max_tokens or 0 for group in groups)
    if limits == 0:
        raise ExportError(f"{ITEM_INPUTS.flag} names no attribute")
    tokenizer = source.get(TOKENIZER) or base_tokenizer(source)
    uncut = Recipe(tokenizer=tokenizer, groups=groups, max_tokens=1 << 20)
    return dataclasses.replace(uncut, max_tokens=len(uncut.tokens([{}])) + limits)


def _given_table(source: Source, file: Path, weights: Weights) -> Table:
    with explained(f"cannot read {file} as a .npy file"):
        vectors = np.lib.format.open_memmap(file, mode="r")
    ids = source.file(ITEM_IDS, "item_ids.txt")
    table = Table(read_ids(ids), vectors)
    width, wanted = vectors.shape[1], weights.stored(USER_INPUT, 2).shape[1]
    if width != wanted:
        raise ExportError(f"{file}'s vectors have width {width}, and the user tower reads {wanted}")
    return table


def _encoded_table(encoder: Graph, file: Path) -> Table:
    log.info("encoding the items of %s", file)
    records = read_records(file)
    ids: list[str] = []
    with tempfile.TemporaryFile() as spool:
        while batch := list(islice(records, BATCH_ROWS)):
            vectors = run_in_pytorch(encoder, feed(encoder, [Row(items=[item]) for item in batch]))
            spool.write(vectors[0].numpy().tobytes())
            ids += [item["id"] for item in batch]
        if not ids:
            raise ExportError(f"{file} has no items")
        spool.flush()
        return Table(ids, np.memmap(spool, np.float32, "r").reshape(len(ids), -1))
