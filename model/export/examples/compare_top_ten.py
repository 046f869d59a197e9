"""Asks a running server for each history in top-ten.jsonl, and compares the two lists."""

import argparse
import json
from pathlib import Path
from urllib.request import Request, urlopen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8080")
    parser.add_argument("--exact", action="store_true", help="score every item")
    flags = parser.parse_args()
    cases = [json.loads(line) for line in Path("top-ten.jsonl").read_text().splitlines()]
    same, gap = 0, 0.0
    for case in cases:
        body = {"history": case["history"], "strategy": "model", "exclude_seen": False}
        payload = json.dumps(body | {"exact": flags.exact}).encode()
        with urlopen(Request(f"{flags.url}/v1/recommend", payload)) as response:
            served = {item["id"]: item["score"] for item in json.load(response)["items"]}
        same += list(served) == case["items"]
        pairs = zip(case["items"], case["scores"], strict=True)
        gap = max([gap, *(abs(served[item] - score) for item, score in pairs if item in served)])
    print(f"{same} of {len(cases)} top tens are the same, in order; scores differ by {gap:.0e}")


if __name__ == "__main__":
    main()
