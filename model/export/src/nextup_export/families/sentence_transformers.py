"""Sentence-Transformers: the library's own modules in one graph, as a text encoder."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from ..errors import ExportError, explained
from ..files import Json
from ..folder import check_case, staged, write_manifest
from ..onnx_graph import Session, trace, tracing_example, verify
from ..options import Option, count
from ..samples import sample_texts
from ..settings import Settings

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

log = logging.getLogger(__name__)

ITEM_PROMPT = Option("item_prompt", str, "put before each item's text, as 'passage: ' for e5")
QUERY_PROMPT = Option("query_prompt", str, "put before each query, as 'query: ' for e5")
MAX_TOKENS = Option("max_tokens", count, "in place of the model's own length limit")
OPTIONS = [ITEM_PROMPT, QUERY_PROMPT, MAX_TOKENS]

FEWEST_TOKENS = 8
# A prompt, and the text after it.
Prompted = tuple[str, str]


class _Encoder(nn.Module):
    def __init__(self, model: "SentenceTransformer") -> None:
        super().__init__()
        transformer, *later = model
        self.transformer = cast(nn.Module, transformer.auto_model)
        self.later = nn.ModuleList(later)
        self.width = model.truncate_dim

    def forward(self, ids: Tensor, mask: Tensor, pooling_mask: Tensor | None = None) -> Tensor:
        states = self.transformer(input_ids=ids, attention_mask=mask).last_hidden_state
        pooled = mask if pooling_mask is None else pooling_mask
        features = {"token_embeddings": states, "attention_mask": pooled}
        for module in self.later:
            features = module(features)
        vectors: Tensor = features["sentence_embedding"]
        return vectors[:, : self.width]


def export(name: str, settings: Settings, folder: Path, trained_until: int | None) -> None:
    model = _load(name)
    if (limit := settings.get(MAX_TOKENS)) is not None:
        model.max_seq_length = limit
    item = _item_keys(name, model, settings)
    tokenizer = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
    tokenizer.no_padding()
    tokenizer.enable_truncation(item["max_tokens"])
    feed = partial(_feed, tokenizer, item)
    texts = sample_texts(item["max_tokens"])
    passages = [(item["item_prompt"], text) for text in texts]
    queries = [(item["query_prompt"], text) for text in texts[1:3]]

    with staged(folder) as staging:
        tokenizer.save(str(staging / item["tokenizer"]), pretty=False)
        network = _Encoder(model).eval()
        with explained(f"{name} cannot encode {item['max_tokens']} tokens; see {MAX_TOKENS.flag}"):
            encoded = [model.encode(text, prompt=prompt) for prompt, text in passages + queries]
        expected = torch.stack([torch.from_numpy(vector) for vector in encoded])

        log.info("tracing the item graph")
        example = tracing_example(passages, feed)
        inputs = ["input_ids", "attention_mask", "pooling_mask"][: len(example)]
        axes = dict.fromkeys(inputs, "tokens")
        item |= trace(network, example, axes, ["sentence_embedding"], staging / "item.onnx")
        log.info("verifying the item graph")
        session = Session(staging / item["graph"])
        verify(session, network, passages, feed)

        # The library tokenises by itself, so this also checks the tokenizer's file.
        found = torch.cat([session.run(feed([row]))[0] for row in passages + queries])
        cases = _cases(model, texts, expected)
        replayed = _cases(model, texts, found)
        for number, (case, replay) in enumerate(zip(cases, replayed, strict=True), 1):
            check_case(number, case["scores"], replay["scores"])
        sections = {"item": item, "score": {"kind": model.similarity_fn_name}}
        write_manifest(staging, sections, cases, trained_until)


def _load(name: str) -> "SentenceTransformer":
    from sentence_transformers import SentenceTransformer

    if Path(name).exists() and not Path(name, "modules.json").is_file():
        raise ExportError(f"{name} has no modules.json, so its pooling is unknown")
    repository, _, revision = name.removeprefix("hf:").partition("@")
    with explained(f"cannot load {name} from a folder or the Hugging Face Hub"):
        model = SentenceTransformer(
            name if Path(name).exists() else repository,
            revision=None if Path(name).exists() else revision or None,
            device="cpu",
            model_kwargs={"dtype": torch.float32, "attn_implementation": "eager"},
        )
    if not hasattr(model[0], "auto_model") or not hasattr(model.tokenizer, "backend_tokenizer"):
        raise ExportError(f"{name} does not begin with a Transformer that has a fast tokenizer")
    if model.similarity_fn_name not in ("cosine", "dot"):
        raise ExportError(f"{name} scores by {model.similarity_fn_name}, not by cosine or dot")
    return model


def _item_keys(name: str, model: "SentenceTransformer", settings: Settings) -> Json:
    def declared(*prompt_names: str) -> str:
        prompts = (
            model.prompts.get(each or "") for each in (*prompt_names, model.default_prompt_name)
        )
        return next(filter(None, prompts), "")

    item_prompt = settings.get_or(ITEM_PROMPT, declared("document", "passage", "corpus"))
    query_prompt = settings.get_or(QUERY_PROMPT, declared("query"))
    if "e5-" in name.lower() and not (item_prompt or query_prompt):
        log.warning("e5 models expect --item-prompt 'passage: ' --query-prompt 'query: '")
    max_tokens = model.max_seq_length or 0
    if not FEWEST_TOKENS <= max_tokens <= 1 << 20:
        raise ExportError(f"pass {MAX_TOKENS.flag}, of {FEWEST_TOKENS} or more")
    pools_prompt = all(getattr(module, "include_prompt", True) for module in model)
    return {
        "kind": "text",
        "tokenizer": "tokenizer.json",
        "precision": "fp32",
        "pooling": "graph",
        "pool_prompt": pools_prompt or not (item_prompt or query_prompt),
        "max_tokens": max_tokens,
        "pad_id": model.tokenizer.pad_token_id or 0,
        "item_prompt": item_prompt,
        "query_prompt": query_prompt,
    }


def _feed(tokenizer: Tokenizer, item: Json, rows: Sequence[Prompted]) -> list[Tensor]:
    encoded = [torch.tensor(tokenizer.encode(prompt + text).ids) for prompt, text in rows]
    ids = nn.utils.rnn.pad_sequence(encoded, batch_first=True, padding_value=item["pad_id"])
    steps = torch.arange(ids.shape[1])
    mask = (steps < torch.tensor([[len(row)] for row in encoded])).long()
    if item["pool_prompt"]:
        return [ids, mask]
    skipped = [[_prompt_tokens(tokenizer, prompt)] for prompt, _ in rows]
    return [ids, mask, mask * (steps >= torch.tensor(skipped))]


def _prompt_tokens(tokenizer: Tokenizer, prompt: str) -> int:
    """All but a closing special token, which follows the text instead."""
    special = tokenizer.encode(prompt).special_tokens_mask if prompt else []
    return len(special) - (special[-1:] == [1])


def _cases(model: "SentenceTransformer", texts: Sequence[str], vectors: Tensor) -> list[Json]:
    """`vectors` has each text as an item, and then the second and third as queries."""
    items = [{"id": f"sample-{number}", "text": text} for number, text in enumerate(texts)]
    scores = model.similarity(vectors, vectors[: len(items)]).tolist()
    asked: list[tuple[Json, int]] = [
        ({"history": [items[3]]}, 3),
        ({"text": texts[1]}, len(items)),
        ({"text": texts[2]}, len(items) + 1),
    ]
    return [case | {"candidates": items, "scores": scores[row]} for case, row in asked]
