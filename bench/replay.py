"""Replays a log over HTTP with no settings, and measures each day's hit rate@10.

python bench/replay.py FOLDER CUTOFF     events.csv or events.csv.gz, and items.jsonl if it has one

The events before CUTOFF, a date in UTC, are imported. Each of the rest is predicted for its user,
and then sent. They are compared with the list of the last hour's most clicked items. All leave out
what the user has seen.
"""

import argparse
import csv
import json
import tempfile
from collections import Counter, defaultdict, deque
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from harness import Client, Json, Nextup, add_common_options, machine, measured
from logs import events_file, rows_by_user

HOUR = 3600
PAGE = 10
STRATEGIES = ("auto", "popular")


class Event(NamedTuple):
    time: int
    user: str
    item: str


class LastHour:
    """What ten lines of SQL would recommend."""

    def __init__(self) -> None:
        self.events: deque[Event] = deque()
        self.counts: Counter[str] = Counter()
        self.seen: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, event: Event) -> None:
        self.events.append(event)
        self.counts[event.item] += 1
        self.seen[event.user].add(event.item)

    def page(self, user: str, now: int) -> list[str]:
        while self.events and self.events[0].time <= now - HOUR:
            item = self.events.popleft().item
            self.counts[item] -= 1
            if not self.counts[item]:
                del self.counts[item]
        unseen = (item for item, _ in self.counts.most_common() if item not in self.seen[user])
        return list(islice(unseen, PAGE))


def read_events(folder: Path) -> list[Event]:
    rows = (row for rows in rows_by_user(events_file(folder)).values() for row in rows)
    events = (Event(int(row["timestamp"]), row["user"], row["item"]) for row in rows)
    return sorted(events, key=lambda event: event.time)


def replay(client: Client, events: list[Event], baseline: LastHour) -> Json:
    days, generation = defaultdict[str, Counter[str]](Counter), 1
    for event in events:
        if baseline.seen[event.user]:
            # A server reads new events ten times a second, and at once for a request that names a
            # generation. On the real site, seconds lay between two events.
            requests: list[Json] = [{"generation": generation, "candidates": []}]
            requests += [{"user": event.user, "strategy": strategy} for strategy in STRATEGIES]
            _, *pages = client.call("POST", "/v1/recommend/batch", {"requests": requests})[
                "responses"
            ]
            generation = pages[0]["generation"]
            lists = {
                s: [item["id"] for item in page["items"]]
                for s, page in zip(STRATEGIES, pages, strict=True)
            }
            lists["last_hour"] = baseline.page(event.user, event.time)
            day = days[datetime.fromtimestamp(event.time, UTC).date().isoformat()]
            day.update(["all", *(name for name, items in lists.items() if event.item in items)])
        client.call("POST", "/v1/events", [event._asdict()])
        baseline.add(event)
    return {
        day: {"events": counts["all"]}
        | {name: round(counts[name] / counts["all"], 4) for name in ("last_hour", *STRATEGIES)}
        | {f"{s}_ratio": round(counts[s] / max(counts["last_hour"], 1), 3) for s in STRATEGIES}
        for day, counts in days.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cutoff", type=datetime.fromisoformat)
    parser.add_argument("--train", action="store_true", help="run `nextup train` before the replay")
    add_common_options(parser)
    options = parser.parse_args()

    events, baseline = read_events(options.folder), LastHour()
    cutoff = options.cutoff.replace(tzinfo=UTC).timestamp()
    known = [event for event in events if event.time < cutoff]
    for event in known:
        baseline.add(event)
    figures: Json = {"machine": machine(), "budget": options.budget}
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        nextup = Nextup(options.binary, Path(scratch) / "data", options.budget)
        with (Path(scratch) / "known.csv").open("w", newline="") as file:
            csv.writer(file).writerows([Event._fields, *known])
        if (options.folder / "items.jsonl").exists():
            nextup.run("import", "items", options.folder / "items.jsonl")
        nextup.run("import", "events", file.name)
        with measured(figures, "index") as phase:
            phase["tuning"] = nextup.run("reindex")["tuning"]
        if options.train:
            figures["verdict"] = nextup.run("train")["training"]["verdict"]
        with nextup.serve_when_ready() as address, measured(figures, "http") as phase:
            client = Client(address)
            phase["days"] = replay(client, events[len(known) :], baseline)
            phase["jobs"] = len(client.call("GET", "/v1/admin/jobs")["jobs"])
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
