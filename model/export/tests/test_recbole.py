"""Against RecBole's own scores, from train_recbole.py."""

import pytest
from nextup_export.pickles import load_pickle

from .server import assert_serves
from .support import CHECKPOINTS, bare_items, read_lines

RUN = CHECKPOINTS / "recbole"


def assert_serves_scores_of(name, bundle):
    cases = read_lines(RUN / f"{name}.jsonl")
    assert_serves(bundle, bare_items(cases[0]["candidates"]), cases)


@pytest.mark.parametrize("name", ["SASRec", "GRU4Rec", "BPR"])
def test_scores_are_recboles(name, exported):
    assert_serves_scores_of(name, exported("recbole", RUN / f"{name}.pth", "--allow-pickle"))


def test_lists_of_ids_stand_in_for_the_dataset(copied, exported):
    folder = copied("recbole", "shop-*", "SASRec*", "GRU4Rec*")
    tokens = load_pickle(RUN / "shop-Dataset.pth", allows_pickle=True).field2id_token
    (folder / "with-pad").write_text("\n".join(tokens["item_id"]))
    (folder / "without").write_text("\n".join(tokens["user_id"][1:]))
    flags = ["--item-ids", folder / "with-pad", "--user-ids", folder / "without"]
    assert_serves_scores_of("BPR", exported("recbole", folder, "--allow-pickle", *flags))


def test_it_asks_for_the_ids(copied, refusal):
    message = refusal("recbole", copied("recbole", "shop-*") / "SASRec.pth", "--allow-pickle")
    assert "--dataset-file" in message and "--item-ids" in message


def test_it_asks_which_checkpoint(refusal):
    assert "BPR.pth, GRU4Rec.pth, SASRec.pth; choose with --checkpoint" in refusal("recbole", RUN)


def test_its_checkpoint_is_a_pickle(refusal):
    assert "--allow-pickle" in refusal("recbole", RUN / "BPR.pth")
