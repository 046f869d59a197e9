"""Measures what a placement with 20 rules costs, and an experiment with very many users.

python bench/placements.py FOLDER     with items.jsonl, and events.csv or events.csv.gz
"""

import argparse
import json
import random
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from harness import Client, Json, Nextup, add_common_options, machine, measured, paced
from load import Load
from logs import index, sample_histories

STRATEGIES = ("auto", "model")
EXPERIMENT = "/v1/admin/experiments/trial"
BATCH = 500


def write_with_attributes(source: Path, path: Path) -> list[str]:
    """Gives each item some at random, none of which is text for the model. Returns the ids."""
    rng, ids = random.Random(0), []
    with source.open() as lines, path.open("w") as file:
        for item in map(json.loads, lines):
            more = {"maker": rng.randrange(50), "shelf": rng.randrange(20), "margin": rng.random()}
            file.write(json.dumps(item | more | {"sale": rng.random() < 0.1}) + "\n")
            ids.append(item["id"])
    return ids


def twenty_rules(ids: list[str]) -> list[Json]:
    """Five of each kind. They lift a quarter of the items, and bury or block a fifth."""
    pins = [{"action": "pin", "items": [ids[n]], "position": 2 * n + 1} for n in range(5)]
    boosts: list[tuple[Json, float]] = [
        ({"sale": True}, 2),
        ({"margin": {"$gt": 0.9}}, 1.3),
        ({"shelf": 0}, 1.5),
        ({"maker": 0}, 1.5),
        ({"maker": 1}, 1.2),
    ]
    return [
        *pins,
        *({"action": "boost", "filter": where, "factor": factor} for where, factor in boosts),
        {"action": "bury", "filter": {"margin": {"$lt": 0.05}}},
        *({"action": "bury", "filter": {"maker": n}} for n in range(2, 6)),
        *({"action": "block", "filter": {"maker": n}} for n in range(6, 11)),
    ]


def cost_of_rules(address: str, load: Load, ids: list[str], histories: list[list[str]]) -> Json:
    client, cases = Client(address), {}
    client.call("PUT", "/v1/admin/placements/rules", {"rules": twenty_rules(ids)})
    client.call("PUT", "/v1/admin/placements/explore", {"explore": 0.1})
    for strategy in STRATEGIES:
        for name in ("plain", "rules", "explore"):
            request = {"strategy": strategy, "placement": name}
            cases[f"{strategy} {name}"] = (address, [request | {"history": h} for h in histories])
    rates = load.rates(cases)

    def recall(strategy: str) -> float:
        """Of the items that are not pinned, against `exact`."""
        found = wanted = 0
        for body in cases[f"{strategy} rules"][1][:100]:
            pages = [
                client.call("POST", "/v1/recommend", body | {"exact": e}) for e in (False, True)
            ]
            page, exact = ({i["id"] for i in p["items"] if i["source"] != "pinned"} for p in pages)
            found, wanted = found + len(page & exact), wanted + len(exact)
        return round(found / wanted, 3)

    return {"per_second": rates} | {
        strategy: {
            "rules": round(rates[f"{strategy} plain"] / rates[f"{strategy} rules"], 2),
            "explore": round(rates[f"{strategy} plain"] / rates[f"{strategy} explore"], 2),
            "recall_under_rules": recall(strategy),
        }
        for strategy in STRATEGIES
    }


def add_earlier_users(database: Path, users: int) -> None:
    """Writes the rows that serving so many would, which itself would take half an hour."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        [(experiment,)] = connection.execute("SELECT id FROM experiments")
        [(code, day)] = connection.execute(
            "SELECT code, last_day FROM placements WHERE name = 'home'"
        )
        step = 2**64 // (users + 1)
        numbers = f"WITH RECURSIVE n(i) AS (VALUES (0) UNION ALL SELECT i + 1 FROM n LIMIT {users})"
        key = f"(i - {users // 2}) * {step}"
        connection.execute(
            f"{numbers} INSERT INTO experiment_users SELECT ?, {key}, i % 2, 1, 0, 0, 0 FROM n",
            [experiment],
        )
        connection.execute(
            f"{numbers} INSERT INTO placement_users SELECT {key}, ?, ?, x'01', x'' FROM n",
            [code, day],
        )
        connection.execute("UPDATE experiment_arms SET users = users + ?", [users // 2])


def many_users(nextup: Nextup, earlier: int, served: int) -> Json:
    figures: Json = {}

    def serve_new_users(phase: str) -> None:
        with nextup.serve_when_ready() as address:
            client, reader = Client(address), Client(address)

            def counted() -> int:
                return sum(arm["users"] for arm in client.call("GET", EXPERIMENT)["arms"].values())

            before = counted()
            with (
                measured(figures, phase) as own,
                paced(own, "result", lambda: reader.call("GET", EXPERIMENT), 0.5),
            ):
                started = time.perf_counter()
                for start in range(0, served, BATCH):
                    users = (f"{phase}-{n}" for n in range(start, min(start + BATCH, served)))
                    requests = [{"placement": "home", "user": user} for user in users]
                    client.call("POST", "/v1/recommend/batch", {"requests": requests})
                own["users_a_second"] = round(served / (time.perf_counter() - started))
            if counted() != before + served:
                raise RuntimeError(f"{counted() - before} of {served} users were counted")

    with nextup.serve_when_ready() as address:
        arms = {"a": {"share": 1}, "b": {"share": 1}}
        Client(address).call("PUT", "/v1/admin/placements/home", {})
        Client(address).call("PUT", EXPERIMENT, {"placement": "home", "arms": arms})
    serve_new_users("first")
    database = nextup.data_dir / "nextup.db"
    size = database.stat().st_size
    add_earlier_users(database, earlier)
    figures["bytes_a_user"] = round((database.stat().st_size - size) / earlier)
    serve_new_users("later")
    return figures


def run(options: argparse.Namespace, scratch: Path) -> Json:
    nextup = Nextup(options.binary, scratch / "data", options.budget)
    ids = write_with_attributes(options.folder / "items.jsonl", scratch / "items.jsonl")
    index(nextup, options.folder, scratch / "items.jsonl")
    load = Load(options.binary.with_name("nextup-bench"), scratch, options.seconds, rounds=5)
    with nextup.serve_when_ready() as address:
        costs = cost_of_rules(address, load, ids, sample_histories(options.folder, 5000, 20))
    if not options.users:
        return {"cost": costs}
    return {
        "cost": costs,
        "users": many_users(nextup, options.users, max(options.users // 100, 50)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--users", type=int, default=10_000_000)
    parser.add_argument("--seconds", type=float, default=1.5, help="of each turn under load")
    add_common_options(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        print(json.dumps({"machine": machine()} | run(options, Path(scratch)), indent=2))


if __name__ == "__main__":
    main()
