"""Where the test data is, and how to export it."""

import json
import tomllib
from pathlib import Path

import torch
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


def bare_items(ids):
    return [{"id": str(name), "title": "Untitled"} for name in ids]


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def manifest(bundle):
    return tomllib.loads((bundle / "bundle.toml").read_text())


def shake(network, by=0.2):
    """Moves every weight off its start, where a zero bias or a unit scale would hide a fault."""
    with torch.no_grad():
        for weight in network.parameters():
            weight += by * torch.randn_like(weight)
    return network.eval().requires_grad_(False)
