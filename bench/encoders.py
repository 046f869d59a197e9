"""The libraries that people encode a catalogue with, on input that is sorted by length."""

import os
import time
from collections.abc import Callable

from harness import CORES, Json

TRANSFORMERS_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# An ONNX export of that model.
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
WIDTH = 384
# About a thousand tokens of short texts, which is what a processor runs fastest.
CPU_BATCH = 32
GPU_BATCH = 512
TEXT_FIELDS = ("title", "brand", "categories", "description")

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def text_of(item: Json) -> str:
    """As Nextup joins the usual fields."""
    values = (item.get(field) for field in TEXT_FIELDS)
    return ". ".join(", ".join(v) if isinstance(v, list) else str(v) for v in values if v)


def seconds_for(encode: Callable[[list[str]], object], texts: list[str]) -> float:
    """Loading, warming up and sorting are not counted."""
    ordered = sorted(texts, key=len)
    encode(ordered[:CPU_BATCH])
    started = time.perf_counter()
    encode(ordered)
    return time.perf_counter() - started


def fastembed_seconds(texts: list[str]) -> float:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    source = ModelSource(hf=ONNX_MODEL)
    TextEmbedding.add_custom_model(ONNX_MODEL, PoolingType.MEAN, True, source, WIDTH)
    model = TextEmbedding(ONNX_MODEL, threads=CORES)
    return seconds_for(lambda some: list(model.embed(some, batch_size=CPU_BATCH)), texts)


def transformers_seconds(
    texts: list[str], name: str = TRANSFORMERS_MODEL, device: str = "cpu"
) -> float:
    """At fp32 on a processor, and at fp16 on a card."""
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(CORES)
    model, batch = SentenceTransformer(name, device=device), CPU_BATCH
    if device != "cpu":
        model, batch = model.half(), GPU_BATCH
    return seconds_for(lambda some: model.encode(some, batch_size=batch), texts)
