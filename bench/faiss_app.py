"""The peer of `strategy: model`: FastAPI over FAISS. bench/serving.py starts it under uvicorn."""

import json
import os
from pathlib import Path

import faiss
import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from workload import K, query_of

FOLDER = Path(os.environ["FAISS_FOLDER"])
faiss.omp_set_num_threads(1)
index = faiss.read_index(str(FOLDER / "index.faiss"))
ids: list[str] = json.loads((FOLDER / "ids.json").read_text())
rows = {item: row for row, item in enumerate(ids)}
vectors = np.load(FOLDER / "vectors.npy", mmap_mode="r").view(np.ndarray)
app = FastAPI()


class Request(BaseModel):
    history: list[str]


class Item(BaseModel):
    id: str
    score: float


class Response(BaseModel):
    items: list[Item]


# With one worker a core, `async` spares it the hop to a thread.
@app.post("/v1/recommend")
async def recommend(request: Request) -> Response:
    seen = [rows[item] for item in request.history]
    scores, found = index.search(query_of(vectors, seen)[None], K + len(seen))
    hits = zip(found[0].tolist(), scores[0].tolist(), strict=True)
    unseen = [(row, score) for row, score in hits if row >= 0 and row not in seen]
    return Response(items=[Item(id=ids[row], score=score) for row, score in unseen[:K]])
