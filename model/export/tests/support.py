"""Where the test data is, and how to export it."""

import json
from pathlib import Path

from nextup_export.cli import main

ROOT = Path(__file__).parents[3]
CHECKPOINTS = Path(__file__).parent / "checkpoints"
SERVER_FIXTURES = ROOT / "tests/fixtures/bundles"


def run(*arguments):
    return main([str(argument) for argument in arguments])


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def items_and_cases(name):
    """They are kept once: with the server's fixture, if that model has one."""
    folder = SERVER_FIXTURES / name if (SERVER_FIXTURES / name).exists() else CHECKPOINTS / name
    return read_lines(folder / "items.jsonl"), read_lines(folder / "expected.jsonl")
