"""Loads the HTTP service: beside FastAPI over FAISS, under the blend, and during a re-index.

python bench/serving.py CATALOGUE --events EVENTS.csv[:PREFIX] --filter JSON
"""

import argparse
import json
import os
import random
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

import faiss
import numpy as np
from harness import CORES, Client, Json, descendants, machine, recall_at_10
from indexes import faiss_index
from load import Load
from numpy.typing import ArrayLike
from workload import K, Truth, Workload, add_workload_options, indexed

BODIES = 20_000
LONG_HISTORY = 20
WIDEST_BEAM = 4096
CHECKED_PAGES = 200
ENCODING_TURNS = 12
# Of a turn's time. The peak rate is measured for so long before each.
PEAK_SHARE = 0.2


@contextmanager
def peer(
    work: Workload, index: Any, histories: list[list[str]], truth: Truth, recall: float, kernel: str
) -> Iterator[str]:
    """Yields the address of FastAPI over FAISS, at the widest beam that does not pass `recall`."""
    seen = [{work.rows[item] for item in history} for history in histories]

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
    environment |= {"FAISS_SIMD_LEVEL": "AVX2"} if kernel == "avx2" else {}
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


def beside_the_peer(
    work: Workload, load: Load, index: Any, kernel: str, sample: list[list[str]], queries: int
) -> Json:
    histories, bodies = sample[:queries], by_model(sample)
    seen = [[work.rows[item] for item in history] for history in histories]
    truth = Truth(work.vectors, np.stack([work.query(history) for history in histories]), seen)

    def recall_of(address: str) -> float:
        client = Client(address)
        pages = (client.call("POST", "/v1/recommend", body) for body in by_model(histories))
        return truth.recall([[work.rows[item["id"]] for item in page["items"]] for page in pages])

    with work.nextup.serve(prefix=["env", f"NEXTUP_KERNEL={kernel}"]) as ours:
        recall = {"Nextup": recall_of(ours)}
        with peer(work, index, histories, truth, recall["Nextup"], kernel) as theirs:
            recall["FastAPI"] = recall_of(theirs)
            rates = load.rates({"Nextup": (ours, bodies), "FastAPI": (theirs, bodies)})
    ratio = round(rates["Nextup"] / rates["FastAPI"], 2)
    return {"recall": recall, "per_second": rates, "ours_over_theirs": ratio}


def cost_of_the_blend(work: Workload, load: Load, address: str, filters: list[str]) -> Json:
    length = min(LONG_HISTORY, max(map(len, work.histories)))
    rng, long = random.Random(0), [h for h in work.histories if len(h) >= length]
    starts = ((h, rng.randrange(len(h) - length + 1)) for h in rng.choices(long, k=BODIES))
    histories = [history[start : start + length] for history, start in starts]
    cases = {"model": by_model(histories)}
    for text in filters:
        blend = [{"history": history, "filter": json.loads(text)} for history in histories]
        cases |= {
            f"auto {text}": blend,
            f"model {text}": [b | {"strategy": "model"} for b in blend],
        }
    rates = load.rates({name: (address, bodies) for name, bodies in cases.items()})
    figures: Json = {"history": length, "per_second": rates}
    for text in filters:
        figures[text] = {
            "cost_over_model": round(rates["model"] / rates[f"auto {text}"], 2),
            "cost_over_filtered_model": round(rates[f"model {text}"] / rates[f"auto {text}"], 2),
            "recall": recall_at_10(Client(address), cases[f"auto {text}"][:CHECKED_PAGES]),
        }
    return figures


@contextmanager
def worker_stopped() -> Iterator[None]:
    with ExitStack() as stopped:
        for pid in list(descendants(os.getpid())):
            with suppress(FileNotFoundError, ProcessLookupError):
                if "--attached" in Path(f"/proc/{pid}/cmdline").read_text():
                    os.kill(pid, signal.SIGSTOP)
                    stopped.enter_context(suppress(ProcessLookupError))
                    stopped.callback(os.kill, pid, signal.SIGCONT)
        yield


def percentile(millis: ArrayLike, rank: int) -> float:
    return round(float(np.percentile(np.asarray(millis), rank)), 2)


def latency_during_a_reindex(work: Workload, load: Load, address: str) -> Json:
    admin, bodies = Client(address), load.file_of(by_model(work.sample(BODIES)))

    def half_rate() -> float:
        """Measured often, since half of an earlier peak may overload a host that has slowed."""
        with worker_stopped():
            return float(load.turn(address, bodies, load.seconds * PEAK_SHARE)["per_second"]) / 2

    def millis(seconds: float, rate: float) -> list[float]:
        return list(load.turn(address, bodies, seconds, f"--rate={rate}")["millis"])

    def during(request: Json, most_turns: int) -> Json:
        """For the idle turns the worker is stopped, so that a busy host hits both kinds alike."""
        job = f"/v1/admin/jobs/{admin.call('POST', '/v1/admin/reindex', request)['id']}"
        turns: dict[str, list[list[float]]] = {"idle": [], "busy": []}
        rates = []
        for _ in range(most_turns):
            rates.append(half_rate())
            turns["busy"].append(millis(load.seconds, rates[-1]))
            with worker_stopped():
                turns["idle"].append(millis(load.seconds / 2, rates[-1]))
            if (state := admin.call("GET", job))["finished_at"]:
                break
        else:
            # It is refused if the job has finished meanwhile.
            with suppress(RuntimeError):
                admin.call("POST", f"{job}/cancel")
        if state["error"]:
            raise RuntimeError(state["error"])
        p50, p99 = (
            {kind: percentile(np.concatenate(each), q) for kind, each in turns.items()}
            for q in (50, 99)
        )
        figures = {"p50_ms": p50, "p99_ms": p99, "ratio": round(p99["busy"] / p99["idle"], 2)}
        # One stall of the host can decide the p99 of a whole run.
        pairs = zip(turns["busy"], turns["idle"], strict=True)
        ratios = [percentile(busy, 99) / percentile(idle, 99) for busy, idle in pairs]
        figures |= {"turns": len(ratios), "median_ratio": round(median(ratios), 2)}
        figures["per_second"] = round(median(rates))
        return figures | {key: state[key] for key in ("status", "stage", "items_encoded")}

    # A full job finds every vector stored. A new prompt has them encoded again.
    prompted = {"overrides": {"item_prompt": "item: "}, "activate": False}
    return {
        "encoding": during(prompted, ENCODING_TURNS),
        "rebuilding": during({"full": True}, sys.maxsize),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_workload_options(parser)
    parser.add_argument("--filter", action="append", required=True, help="for the blend")
    parser.add_argument("--kernel", action="append", help="such as avx2, beside the fastest")
    parser.add_argument("--seconds", type=float, default=3, help="of each turn under load")
    options = parser.parse_args()

    figures: Json = {"machine": machine(), "budget": options.budget}
    with indexed(options) as work:
        load = Load(options.binary.with_name("nextup-bench"), work.scratch, options.seconds)
        index, items = faiss_index(work.vectors), random.Random(0).choices(work.ids, k=BODIES)
        samples = {"real histories": work.sample(BODIES), "one item": [[item] for item in items]}
        for kernel in ["", *(options.kernel or [])]:
            figures[kernel or "fastest"] = {
                name: beside_the_peer(work, load, index, kernel, sample, options.queries)
                for name, sample in samples.items()
            }
        with work.nextup.serve() as address:
            figures["blend"] = cost_of_the_blend(work, load, address, options.filter)
            print(json.dumps(figures), file=sys.stderr)
            figures["reindex"] = latency_during_a_reindex(work, load, address)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
