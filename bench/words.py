"""Measures the lexical index: the neighbours that it gives with no events, and what a search costs.

python bench/words.py neighbours ITEMS     JSON Lines with id, title, brand and category
python bench/words.py cold FOLDER...       each with items.jsonl, and events.csv or events.csv.gz
python bench/words.py search TITLES.jsonl.gz 1500000
"""

import argparse
import gzip
import json
import random
import statistics
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from harness import Client, Json, Nextup, add_common_options, machine, measured
from logs import sample_histories
from synthetic import USUAL_WIDTH, item_id, write_table

BATCH = 100
STRATEGIES = ("model", "auto")
COLD_HISTORIES = 3000
QUERIES = 200


def read_lines(path: Path) -> list[Json]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
        return [json.loads(line) for line in lines]


def pages(client: Client, requests: list[Json], strategy: str) -> Iterator[list[str]]:
    for start in range(0, len(requests), BATCH):
        some = [request | {"strategy": strategy} for request in requests[start : start + BATCH]]
        for answer in client.call("POST", "/v1/recommend/batch", {"requests": some})["responses"]:
            yield [item["id"] for item in answer["items"]]


def neighbours(options: argparse.Namespace, scratch: Path) -> Json:
    """The share of an item's ten neighbours from other brands that are in its category.

    Only the title is text. The signal's constants were chosen on the half whose ids hash even.
    """
    nextup = Nextup(options.binary, scratch / "data", options.budget)
    nextup.run("import", "items", options.items)
    nextup.run("reindex", "--text-fields", "title")
    items = read_lines(options.items)
    categories = {item["id"]: item["category"] for item in items}
    figures: Json = {}
    with nextup.serve_when_ready() as address:
        for half, name in enumerate(("chosen_on", "held_out")):
            asked = [i for i in items if "brand" in i and zlib.crc32(i["id"].encode()) % 2 == half]
            requests = [
                {"history": [item["id"]], "filter": {"brand": {"$ne": item["brand"]}}}
                for item in asked
            ]
            figures[name] = {"items": len(asked)}
            for strategy in STRATEGIES:
                found = zip(asked, pages(Client(address), requests, strategy), strict=True)
                same = (categories[id] == item["category"] for item, page in found for id in page)
                figures[name][strategy] = round(statistics.mean(same), 4)
    return figures


def cold(options: argparse.Namespace, scratch: Path) -> Json:
    """How often a user's last item is among the ten, on a server that has seen no event."""
    figures: Json = {}
    for folder in options.folders:
        nextup = Nextup(options.binary, scratch / folder.name, options.budget)
        nextup.run("import", "items", folder / "items.jsonl")
        nextup.run("reindex")
        histories = [one for one in sample_histories(folder, COLD_HISTORIES, 20) if len(one) > 1]
        requests = [{"history": history[:-1]} for history in histories]
        figures[folder.name] = {}
        with nextup.serve_when_ready() as address:
            for strategy in STRATEGIES:
                found = zip(histories, pages(Client(address), requests, strategy), strict=True)
                hits = (history[-1] in page for history, page in found)
                figures[folder.name][strategy] = round(statistics.mean(hits), 4)
    return figures


def search(options: argparse.Namespace, scratch: Path) -> Json:
    """The mean time of each kind of search, over that of a recommendation in the same run."""
    rng = random.Random(0)
    real = [item["title"] for item in read_lines(options.titles) if item.get("title", "").strip()]
    titles = [f"{rng.choice(real)[:150]} {number % 997}" for number in range(options.count)]
    with (scratch / "items.jsonl").open("w") as file:
        for number, title in enumerate(titles):
            file.write(json.dumps({"id": item_id(number), "title": title}) + "\n")
    write_table(scratch / "table", options.count, options.width)
    nextup = Nextup(options.binary, scratch / "data", options.budget)
    nextup.run("import", "items", scratch / "items.jsonl")
    figures: Json = {}
    with measured(figures, "index") as phase:
        job = nextup.run("reindex", "--model", scratch / "table")
        phase["stage_seconds"] = job["stage_seconds"]

    kinds: dict[str, Callable[[int], str]] = {
        "one_letter": lambda number: titles[number][:1],
        "three_letters": lambda number: titles[number][:3],
        "word": lambda number: titles[number].split()[0][:40],
        "word_and_a_start": lambda number: titles[number][:12],
        "title": lambda number: titles[number],
        "id": item_id,
    }
    with nextup.serve_when_ready() as address:
        call = Client(address).call
        seconds: dict[str, list[float]] = {name: [] for name in ("recommend", *kinds)}
        for number in rng.choices(range(options.count), k=QUERIES):
            calls = {"recommend": partial(call, "GET", f"/v1/items/{item_id(number)}/similar")}
            for name, query in kinds.items():
                calls[name] = partial(call, "GET", "/v1/search?" + urlencode({"q": query(number)}))
            for name, request in calls.items():
                started = time.perf_counter()
                answer = request()
                seconds[name].append(time.perf_counter() - started)
                if name == "id" and answer["items"][0]["id"] != item_id(number):
                    raise RuntimeError(f"{item_id(number)} is not first in its own search")
    means = {name: statistics.mean(each) for name, each in seconds.items()}
    figures["recommend_ms"] = round(means["recommend"] * 1000, 2)
    figures["over_recommend"] = {name: round(means[name] / means["recommend"], 2) for name in kinds}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    parsers = {run: commands.add_parser(run.__name__) for run in (neighbours, cold, search)}
    for run, command in parsers.items():
        command.set_defaults(run=run)
        add_common_options(command)
    parsers[neighbours].add_argument("items", type=Path)
    parsers[cold].add_argument("folders", type=Path, nargs="+")
    parsers[search].add_argument("titles", type=Path)
    parsers[search].add_argument("count", type=int)
    parsers[search].add_argument("--width", type=int, default=USUAL_WIDTH, help="of the table")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        print(json.dumps({"machine": machine()} | options.run(options, Path(scratch)), indent=2))


if __name__ == "__main__":
    main()
