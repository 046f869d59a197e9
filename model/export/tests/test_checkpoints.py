"""Each tiny checkpoint exports with no flags, and serves the scores of its training code."""

import pytest

from .server import assert_serves
from .support import CHECKPOINTS, items_and_cases


@pytest.mark.parametrize(
    "name",
    [
        "once",
        "recstudio-dcn",
        "recstudio-sasrec",
        "spotlight-cnn",
        "spotlight-factorization",
        "spotlight-lstm",
        "spotlight-mixture",
        "spotlight-pooling",
    ],
)
def test_scores_are_those_of_the_training_code(name, exported):
    bundle = exported(name.partition("-")[0], CHECKPOINTS / name)
    assert_serves(bundle, *items_and_cases(name))


def test_recformer_serves_stored_rows_and_encodes_new_items(exported):
    bundle = exported("recformer", CHECKPOINTS / "recformer")
    items, cases = items_and_cases("recformer")
    twins = [item | {"id": f"new-{item['id']}"} for item in items]
    for case in cases:
        case["candidates"] += [f"new-{name}" for name in case["candidates"]]
        case["scores"] += case["scores_fresh_items"]
    assert_serves(bundle, items + twins, cases)
    assert [graph.name for graph in bundle.glob("*.onnx")] == ["item.onnx"]
