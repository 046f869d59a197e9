"""Reads a data set: a folder with items.jsonl, and events.csv or events.csv.gz."""

import csv
import gzip
import random
from collections import defaultdict
from pathlib import Path

from harness import Nextup

Row = dict[str, str]
# Published results count every rating as a like.
AS_IN_PAPERS = ("--rating-field", "none")


def events_file(folder: Path) -> Path:
    return next(folder.glob("events.csv*"))


def rows_by_user(events: Path) -> dict[str, list[Row]]:
    """The file has the columns user and item, and each user's rows oldest first."""
    users = defaultdict(list)
    with (gzip.open if events.suffix == ".gz" else open)(events, "rt", newline="") as file:
        for row in csv.DictReader(file):
            users[row["user"]].append(row)
    return users


def index(nextup: Nextup, data: Path, items: Path | None = None) -> None:
    """With the set's own table of vectors if it has one, and else with the default model."""
    nextup.run("import", "items", items or data / "items.jsonl")
    nextup.run("import", "events", events_file(data))
    nextup.run("reindex", *(["--model", str(data / "table")] if (data / "table").exists() else []))


def sample_histories(data: Path, count: int, length: int) -> list[list[str]]:
    """The latest items of users who are drawn at random."""
    histories = [[row["item"] for row in rows] for rows in rows_by_user(events_file(data)).values()]
    return [history[-length:] for history in random.Random(0).choices(histories, k=count)]
