"""Reads a data set: a folder with items.jsonl, and events.csv or events.csv.gz."""

import csv
import gzip
from collections import defaultdict
from pathlib import Path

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
