"""Times a re-index after 1% of the items have changed, beside a full one, and compares recall.

python bench/changes.py CATALOGUE --events EVENTS.csv[:PREFIX] [--rounds N]
"""

import argparse
import json
import random
import shutil

from harness import Client, Json, Nextup, machine, measured, recall_at_10
from workload import add_workload_options, indexed

ITEMS_PER_CHANGE = 100


def changed(items: list[Json], rng: random.Random) -> list[Json]:
    """A third of the changes each delete an item, give one a new title, and add one."""
    count = len(items) // ITEMS_PER_CHANGE // 3

    def retitled(item: Json) -> Json:
        words = str(item.get("title", "")).split() + str(rng.choice(items).get("title")).split()
        return item | {"title": " ".join(rng.sample(words, (len(words) + 1) // 2))}

    shuffled = rng.sample(items, len(items))
    edited = [retitled(item) for item in shuffled[count : 2 * count]]
    added = [retitled(item) | {"id": f"new-{rng.getrandbits(64)}"} for item in shuffled[:count]]
    return shuffled[2 * count :] + edited + added


def reindex(nextup: Nextup, queries: list[Json], *flags: str) -> Json:
    figures: Json = {}
    with measured(figures, "job") as phase:
        job = nextup.run("reindex", *flags)
        phase |= {key: job[key] for key in ("items_encoded", "stage_seconds")}
    with nextup.serve() as address:
        client = Client(address)
        phase["ef"] = client.call("GET", "/v1/admin/generations")["generations"][0]["ef"]
        return phase | {"recall_at_10": recall_at_10(client, queries)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_workload_options(parser)
    parser.add_argument("--rounds", type=int, default=1, help="of changes, one upon the other")
    options = parser.parse_args()

    rng, rounds = random.Random(0), []
    with indexed(options) as work:
        copy = shutil.copytree(work.nextup.data_dir, work.scratch / "changed")
        nextup, file = Nextup(options.binary, copy, options.budget), work.scratch / "items.jsonl"
        queries = [{"history": h, "strategy": "model"} for h in work.sample(options.queries)]
        # Every vector is at hand by now, so this one encodes nothing.
        full, items = reindex(nextup, queries, "--full"), nextup.export("items")
        for _ in range(options.rounds):
            items = changed(items, rng)
            file.write_text("".join(json.dumps(item) + "\n" for item in items))
            nextup.run("import", "items", file, "--replace")
            rounds.append(reindex(nextup, queries))

    figures = {"machine": machine(), "full": full, "rounds": rounds}
    for each in rounds:
        each["full_over_this"] = round(full["seconds"] / each["seconds"], 1)
    # A kept data dir has had its first job already.
    if work.first_job["items_reused"] == 0:
        stages = work.first_job["stage_seconds"]
        figures["first"] = {"seconds": round(sum(stages.values()), 2), "stage_seconds": stages}
        for each in rounds:
            each["first_over_this"] = round(sum(stages.values()) / each["seconds"], 1)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
