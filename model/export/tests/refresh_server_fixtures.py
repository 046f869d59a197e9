"""Exports the bundles that `cargo test` serves again, after a change to the exporter."""

import shutil
import tempfile
from pathlib import Path

from implicit.cpu.als import AlternatingLeastSquares

from . import implicit_runs
from .support import CHECKPOINTS, SERVER_FIXTURES, run, write_lines


def train_als(source, fixture):
    model = AlternatingLeastSquares(factors=8, regularization=0.3, alpha=2.5, random_state=0)
    implicit_runs.train(model, source)
    cases = implicit_runs.fold_in_cases(model) + implicit_runs.stored_user_cases(model)
    items = ({"id": item, "title": f"Item {item}"} for item in implicit_runs.ITEMS)
    write_lines(fixture / "expected.jsonl", cases)
    write_lines(fixture / "items.jsonl", items)


def main():
    with tempfile.TemporaryDirectory() as als:
        train_als(Path(als), SERVER_FIXTURES / "implicit-als")
        for fixture in sorted(filter(Path.is_dir, SERVER_FIXTURES.iterdir())):
            source = als if fixture.name == "implicit-als" else CHECKPOINTS / fixture.name
            shutil.rmtree(fixture / "bundle", ignore_errors=True)
            if status := run(fixture.name.partition("-")[0], source, fixture / "bundle"):
                raise SystemExit(status)


if __name__ == "__main__":
    main()
