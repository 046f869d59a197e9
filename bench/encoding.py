"""Times a whole re-index on the CPU beside fastembed and sentence-transformers only encoding.

python bench/encoding.py FOLDER     with items.jsonl. No peer reads events, so they are left out.
"""

import argparse
import json
import tempfile
from pathlib import Path

from encoders import fastembed_seconds, text_of, transformers_seconds
from harness import Json, Nextup, add_common_options, machine, measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    add_common_options(parser)
    options = parser.parse_args()

    ours: Json = {}
    for precision in ("fp32", "int8"):
        with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
            nextup, model = Nextup(options.binary, Path(folder), options.budget), ["--device=cpu"]
            model += [f"--precision={precision}"]
            nextup.run("import", "items", options.folder / "items.jsonl")
            # This downloads, if anything must be.
            nextup.run("doctor", *model)
            with measured(ours, precision) as phase:
                job = nextup.run("reindex", *model)
            phase |= {"stage_seconds": job["stage_seconds"], "encoder": job["sizes"]["encoder"]}
            texts = [text_of(item) for item in nextup.export("items")]
    peers = {
        "fastembed": round(fastembed_seconds(texts), 2),
        "sentence-transformers": round(transformers_seconds(texts), 2),
    }
    for run in ours.values():
        spans = {"whole": run["seconds"], "encode_stage": run["stage_seconds"]["encode"]}
        run["times_as_fast_as"] = {
            peer: {span: round(theirs / seconds, 2) for span, seconds in spans.items()}
            for peer, theirs in peers.items()
        }
    figures = {"machine": machine(), "budget": options.budget, "items": len(texts)}
    print(json.dumps(figures | {"peer_seconds": peers} | ours, indent=2))


if __name__ == "__main__":
    main()
