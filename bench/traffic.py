"""Measures the work around a search: single events, stored users, slow requests and others.

python bench/traffic.py FOLDER     with items.jsonl, and events.csv or .csv.gz
"""

import argparse
import csv
import json
import random
import resource
import socket
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import Client, Json, Nextup, add_common_options, machine, paced
from load import Load
from logs import index

ALIASES = 2000
PROBES = ["/livez", "/readyz", "/metrics"] * 7


def ratio(rates: dict[str, float], over: str, under: str) -> Json:
    return {"per_second": rates, "ratio": round(rates[over] / rates[under], 2)}


def stored_users(load: Load, address: str, events: list[Json]) -> Json:
    """The same histories, by their users and written out. One refusal fails the run."""
    histories: dict[str, list[str]] = {}
    for event in events:
        histories.setdefault(event["user"], []).append(event["item"])
    users = random.Random(0).sample(sorted(histories), min(5000, len(histories)))
    cases: dict[str, tuple[str, list[Json]]] = {
        "user": (address, [{"user": user} for user in users]),
        "history": (address, [{"history": histories[user]} for user in users]),
    }
    return ratio(load.rates(cases, connections=128), "user", "history")


def guest(nextup: Nextup, load: Load, address: str, ids: list[str], count: int) -> Json:
    """One user with a long log on half of the items, beside one with ten events."""
    rng, seen, log = random.Random(0), ids[: len(ids) // 2], load.scratch / "guest.csv"
    # The first is seen only once, long ago.
    items = [seen[0], *rng.choices(seen[1:], k=count - 1)]
    rows = [("shared", item, 1_600_000_000 + at) for at, item in enumerate(items)]
    rows += [("regular", item, moment) for _, item, moment in rows[-10:]]
    with log.open("w", newline="") as file:
        csv.writer(file).writerows([("user", "item", "time"), *rows])
    nextup.run("import", "events", log)
    client, started = Client(address), time.perf_counter()
    page = client.call(
        "POST", "/v1/recommend", {"user": "shared", "candidates": [seen[0], ids[-1]]}
    )
    first_ms = round((time.perf_counter() - started) * 1000)
    if [item["id"] for item in page["items"]] != [ids[-1]]:
        raise RuntimeError(f"the guest got {page['items']}")
    cases: dict[str, tuple[str, list[Json]]] = {
        user: (address, [{"user": user}]) for user in ("shared", "regular")
    }
    figures: Json = {"first_ms": first_ms}
    send = partial(client.call, "POST", "/v1/events", [{"user": "shared", "item": seen[1]}])
    with paced(figures, "events_meanwhile", send, 0.1):
        return figures | ratio(load.rates(cases, connections=1), "regular", "shared")


def aliases(load: Load, address: str, ids: list[str]) -> Json:
    names = [f"variant-{number}" for number in range(ALIASES)]
    Client(address).call("PATCH", f"/v1/items/{ids[0]}", {"aliases": names})
    cases: dict[str, tuple[str, list[Json]]] = {
        "aliases": (address, [{"history": names}]),
        "one id": (address, [{"history": [ids[0]] * ALIASES}]),
        "ids": (address, [{"history": ids[: min(ALIASES, len(ids) // 2)]}]),
    }
    return ratio(load.rates(cases, connections=1), "ids", "aliases")


def beside_a_slow_request(address: str, ids: list[str], seconds: float) -> Json:
    """Small requests beside a slow one that repeats: alone, and with ten writes a second."""
    small, slow, sender = Client(address), Client(address), Client(address)
    heavy = {"history": ids[:500], "limit": 1000, "diversity": 0.5, "exact": True}
    ask = partial(small.call, "POST", "/v1/recommend", {"history": ids[:1]})
    writes: dict[str, Callable[[], Json]] = {
        "events": partial(sender.call, "POST", "/v1/events", [{"user": "shopper", "item": ids[1]}]),
        "prices": lambda: sender.call("PATCH", f"/v1/items/{ids[2]}", {"price": time.time()}),
    }
    figures: Json = {}
    with paced(figures, "slow", lambda: slow.call("POST", "/v1/recommend", heavy), 0):
        with paced(figures, "small", ask, 0.005):
            time.sleep(seconds)
        for name, write in writes.items():
            with paced(figures, name, write, 0.1), paced(figures, f"small_with_{name}", ask, 0.005):
                time.sleep(seconds)
    with paced(figures, "prices_with_no_request", writes["prices"], 0.1):
        time.sleep(seconds)
    alone = figures["small"].get("p99_ms", 1)
    p99 = {name: figures[f"small_with_{name}"].get("p99_ms", 1) for name in writes}
    return figures | {"p99_ratio": {name: round(p99[name] / alone, 2) for name in writes}}


def probes(address: str, count: int) -> Json:
    """The slowest answer on a new connection, while others are open and silent."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    host, port = address.rsplit(":", 1)
    seconds = []
    with ExitStack() as connections:
        for _ in range(count):
            connections.enter_context(socket.create_connection((host, int(port))))
        for path in PROBES:
            started = time.perf_counter()
            Client(address).send("GET", path)
            seconds.append(time.perf_counter() - started)
    return {"connections": count, "slowest_ms": round(max(seconds) * 1000, 1)}


def single_events(load: Load, address: str, events: list[Json]) -> Json:
    some = random.Random(0).choices(events, k=100_000)
    bodies = load.file_of([[{"user": event["user"], "item": event["item"]}] for event in some])

    def rate(clients: int) -> float:
        turn = load.turn(address, bodies, load.seconds, "--path=/v1/events", connections=clients)
        return float(turn["per_second"])

    rounds = [{"one": rate(1), "fifty": rate(50)} for _ in range(load.rounds)]
    rates = {name: statistics.median(each[name] for each in rounds) // 1 for name in rounds[0]}
    return ratio(rates, "fifty", "one")


def run(options: argparse.Namespace, scratch: Path) -> Json:
    nextup = Nextup(options.binary, scratch / "data", options.budget)
    index(nextup, options.folder)
    events, ids = nextup.export("events"), [item["id"] for item in nextup.export("items")]
    load = Load(options.binary.with_name("nextup-bench"), scratch, options.seconds, options.rounds)
    with nextup.serve_when_ready() as address:
        # Those that write come last.
        return {
            "stored_users": stored_users(load, address, events),
            "probes": probes(address, options.connections),
            "slow_request": beside_a_slow_request(address, ids, options.seconds * options.rounds),
            "aliases": aliases(load, address, ids),
            "single_events": single_events(load, address, events),
            "guest": guest(nextup, load, address, ids, options.guest_events),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=2, help="of each turn under load")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--connections", type=int, default=2000, help="open beside the probes")
    parser.add_argument("--guest-events", type=int, default=600_000)
    add_common_options(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        print(json.dumps({"machine": machine()} | run(options, Path(scratch)), indent=2))


if __name__ == "__main__":
    main()
