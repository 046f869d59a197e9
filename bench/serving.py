"""Loads the HTTP service: beside FastAPI over FAISS, under the blend, and during a re-index.

python bench/serving.py CATALOGUE --events EVENTS.csv[:PREFIX] --filter JSON
"""

import argparse
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import faiss
import numpy as np
from harness import CORES, Client, Json, machine, recall_at_10
from indexes import faiss_index
from workload import K, Truth, Workload, add_workload_options, indexed

BODIES = 20_000
LONG_HISTORY = 20
WIDEST_BEAM = 4096
ROUNDS = 3
CONNECTIONS_A_CORE = 8


@dataclass
class Load:
    tool: Path
    scratch: Path
    seconds: float

    def during(
        self, work: Callable[[], object], address: str, bodies: list[Json], *more: str
    ) -> Json:
        file = self.scratch / "bodies.jsonl"
        file.write_text("".join(json.dumps(body) + "\n" for body in bodies))
        command = [
            str(self.tool),
            "load",
            address,
            str(file),
            str(CORES * CONNECTIONS_A_CORE),
            *more,
        ]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
            work()
            figures: Json = json.loads(client.communicate()[0])
        return {name: round(figure, 2) for name, figure in figures.items()}

    def wait(self) -> None:
        time.sleep(self.seconds)

    def rates(self, cases: dict[str, tuple[str, list[Json]]]) -> dict[str, float]:
        """Requests a second at full load. The cases take turns, to share any busy moment."""
        rounds = [
            {name: self.during(self.wait, *case)["per_second"] for name, case in cases.items()}
            for _ in range(ROUNDS)
        ]
        return {name: round(statistics.median(each[name] for each in rounds)) for name in cases}


@contextmanager
def peer(work: Workload, histories: list[list[str]], truth: Truth, recall: float) -> Iterator[str]:
    """Yields the address of FastAPI over FAISS, at the widest beam that does not pass `recall`."""
    index, seen = faiss_index(work.vectors), [{work.rows[i] for i in h} for h in histories]

    def recall_with(ef: int) -> float:
        index.hnsw.efSearch = ef
        pairs = list(zip(truth.queries, seen, strict=True))
        found = (index.search(query[None], K + len(own))[1][0].tolist() for query, own in pairs)
        unseen = zip(found, seen, strict=True)
        return truth.recall([[row for row in rows if row not in own] for rows, own in unseen])

    narrow, wide = K, WIDEST_BEAM
    while wide > narrow * 1.05 + 1:
        middle = round((narrow * wide) ** 0.5)
        narrow, wide = (middle, wide) if recall_with(middle) < recall else (narrow, middle)
    index.hnsw.efSearch = narrow
    faiss.write_index(index, str(work.scratch / "index.faiss"))
    np.save(work.scratch / "vectors.npy", work.vectors)
    (work.scratch / "ids.json").write_text(json.dumps(work.ids))
    os.sync()

    environment = os.environ | {"FAISS_FOLDER": str(work.scratch), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "uvicorn", "faiss_app:app", "--log-level=warning"]
    command += [f"--app-dir={Path(__file__).parent}", "--loop=uvloop", "--http=httptools"]
    with ExitStack() as workers:
        port = 0
        # On one shared socket, a single worker may take all the connections.
        for _ in range(CORES):
            listener = workers.enter_context(
                socket.create_server(("127.0.0.1", port), reuse_port=True)
            )
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            port, fd = listener.getsockname()[1], listener.fileno()
            worker = subprocess.Popen([*command, f"--fd={fd}"], env=environment, pass_fds=[fd])
            workers.callback(workers.enter_context(worker).terminate)
        yield f"127.0.0.1:{port}"


def by_model(histories: list[list[str]]) -> list[Json]:
    return [{"history": history, "strategy": "model"} for history in histories]


def beside_the_peer(work: Workload, load: Load, address: str, queries: int) -> Json:
    histories, bodies = work.sample(queries), by_model(work.sample(BODIES))
    seen = [[work.rows[item] for item in history] for history in histories]
    truth = Truth(work.vectors, np.stack([work.query(history) for history in histories]), seen)

    def recall_of(address: str) -> float:
        client = Client(address)
        pages = (client.call("POST", "/v1/recommend", body) for body in by_model(histories))
        return truth.recall([[work.rows[item["id"]] for item in page["items"]] for page in pages])

    recall = {"Nextup": recall_of(address)}
    with peer(work, histories, truth, recall["Nextup"]) as theirs:
        recall["FastAPI"] = recall_of(theirs)
        rates = load.rates({"Nextup": (address, bodies), "FastAPI": (theirs, bodies)})
    ratio = round(rates["Nextup"] / rates["FastAPI"], 2)
    return {"recall": recall, "per_second": rates, "ours_over_theirs": ratio}


def cost_of_the_blend(work: Workload, load: Load, address: str, filters: list[str]) -> Json:
    rng, long = random.Random(0), [h for h in work.histories if len(h) >= LONG_HISTORY]
    starts = ((h, rng.randrange(len(h) - LONG_HISTORY + 1)) for h in rng.choices(long, k=BODIES))
    histories = [history[start : start + LONG_HISTORY] for history, start in starts]
    cases = {"model": by_model(histories)}
    for text in filters:
        blend = [{"history": history, "filter": json.loads(text)} for history in histories]
        cases |= {
            f"auto {text}": blend,
            f"model {text}": [b | {"strategy": "model"} for b in blend],
        }
    rates = load.rates({name: (address, bodies) for name, bodies in cases.items()})
    figures: Json = {"per_second": rates}
    for text in filters:
        figures[text] = {
            "cost_over_model": round(rates["model"] / rates[f"auto {text}"], 2),
            "cost_over_filtered_model": round(rates[f"model {text}"] / rates[f"auto {text}"], 2),
            "recall": recall_at_10(Client(address), cases[f"auto {text}"][:20]),
        }
    return figures


def latency_during_a_reindex(work: Workload, load: Load, address: str, full_rate: float) -> Json:
    admin, figures = Client(address), dict[str, Json]()
    half_load = (address, by_model(work.sample(BODIES)), f"--rate={full_rate / 2}")

    def wait() -> None:
        time.sleep(ROUNDS * load.seconds)

    def rebuild() -> None:
        job = admin.wait_for_job(admin.call("POST", "/v1/admin/reindex", {"full": True})["id"])
        figures["stage_seconds"] = job["stage_seconds"]

    # The better of two, since a disturbed one would flatter the ratios.
    calm = [load.during(wait, *half_load) for _ in range(2)]
    figures["idle"] = min(calm, key=lambda turn: float(turn["p99_ms"]))
    # A full job finds every vector stored. A new prompt has them all encoded again.
    prompted = {"overrides": {"item_prompt": "item: "}, "activate": False}
    job = f"/v1/admin/jobs/{admin.call('POST', '/v1/admin/reindex', prompted)['id']}"
    while not ((state := admin.call("GET", job))["items_encoded"] or state["finished_at"]):
        time.sleep(0.1)
    figures["encoding"] = load.during(wait, *half_load)
    if admin.call("GET", job)["finished_at"] is None:
        admin.call("POST", f"{job}/cancel")
    figures["encoding"]["lasted"] = admin.call("GET", job)["stage"] == "encode"
    figures["rebuilding"] = load.during(rebuild, *half_load)
    for busy in ("encoding", "rebuilding"):
        ratio = figures[busy]["p99_ms"] / figures["idle"]["p99_ms"]
        figures[busy]["p99_over_idle"] = round(ratio, 2)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_workload_options(parser)
    parser.add_argument("--filter", action="append", required=True, help="for the blend")
    parser.add_argument("--seconds", type=float, default=5, help="of each turn under load")
    options = parser.parse_args()

    figures: Json = {"machine": machine(), "budget": options.budget}
    with indexed(options) as work, work.nextup.serve() as address:
        load = Load(options.binary.with_name("nextup-bench"), work.scratch, options.seconds)
        figures["model"] = beside_the_peer(work, load, address, options.queries)
        figures["blend"] = cost_of_the_blend(work, load, address, options.filter)
        full_rate = figures["model"]["per_second"]["Nextup"]
        figures["reindex"] = latency_during_a_reindex(work, load, address, full_rate)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
