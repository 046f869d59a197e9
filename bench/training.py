"""Measures what `nextup train` adds: NDCG@10 over HTTP, and the cost of a blended request.

python bench/training.py FOLDER...     each with items.jsonl, and events.csv or events.csv.gz
"""

import statistics
import time
from pathlib import Path

from harness import Client, Json, Nextup, measured
from logs import AS_IN_PAPERS, events_file, rows_by_user
from quality import FEWEST_EVENTS, accuracy, run_on_folders, write_without_last_two

TIMED_REQUESTS = 1000


def cost(client: Client, histories: list[list[str]], generations: dict[str, int]) -> Json:
    """The median milliseconds of a request. The generations take turns, and so share any noise."""
    times: dict[str, list[float]] = {name: [] for name in generations}
    for history in histories[:TIMED_REQUESTS]:
        for name, generation in generations.items():
            start = time.perf_counter()
            client.call("POST", "/v1/recommend", {"history": history, "generation": generation})
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: round(statistics.median(taken), 3) for name, taken in times.items()}


def run(nextup: Nextup, data: Path, scratch: Path) -> Json:
    figures: Json = {}
    users = list(rows_by_user(events_file(data)).values())
    histories = [[row["item"] for row in rows] for rows in users if len(rows) >= FEWEST_EVENTS]
    write_without_last_two(scratch / "known.csv", users)
    nextup.run("import", "items", data / "items.jsonl")
    nextup.run("import", "events", scratch / "known.csv", *AS_IN_PAPERS)
    generations = {"before": nextup.run("reindex")["generation"]}
    with measured(figures, "train") as phase:
        job = nextup.run("train")
        phase |= {key: job[key] for key in ("activated", "stage_seconds", "peak_memory_bytes")}
        phase |= job["training"] | {"passes": len(job["training"]["passes"])}
    with nextup.serve() as address:
        client = Client(address)
        figures["before"] = accuracy(client, histories, {"generation": generations["before"]})
        figures["after"] = accuracy(client, histories) if job["activated"] else figures["before"]
        if job["generation"]:
            generations["after"] = job["generation"]
            alone = {"generation": job["generation"], "strategy": "sequence"}
            figures["sequence"] = accuracy(client, histories, alone)
            figures["request_ms"] = cost(client, histories, generations)
    return figures


if __name__ == "__main__":
    run_on_folders(__doc__, run)
