"""Against the implicit package."""

import numpy as np
import pytest
from implicit.cpu.als import AlternatingLeastSquares
from implicit.cpu.bpr import BayesianPersonalizedRanking

from .implicit_runs import ITEMS, fold_in_cases, stored_user_cases, train
from .server import assert_serves
from .support import bare_items

pytestmark = pytest.mark.filterwarnings("ignore:.*BLAS is configured")


@pytest.mark.parametrize(("factors", "alpha", "dtype"), [(5, 1, np.float32), (24, 8, np.float64)])
def test_als_folds_histories_in_and_keeps_its_users(factors, alpha, dtype, tmp_path, exported):
    model = AlternatingLeastSquares(factors, 0.5, alpha, dtype, random_state=0)
    train(model, tmp_path)
    cases = fold_in_cases(model) + stored_user_cases(model)
    assert_serves(exported("implicit", tmp_path), bare_items(ITEMS), cases)


def test_bpr_keeps_its_bias_also_from_a_compressed_file(tmp_path, exported):
    model = BayesianPersonalizedRanking(factors=7, learning_rate=0.1, random_state=0)
    train(model, tmp_path)
    np.savez_compressed(tmp_path / "small.npz", **np.load(tmp_path / "model.npz"))
    bundle = exported("implicit", tmp_path / "small.npz")
    assert_serves(bundle, bare_items(ITEMS), stored_user_cases(model))


def test_bare_factors_need_their_settings(tmp_path, refusal):
    np.savez(tmp_path / "m.npz", item_factors=np.eye(3), user_factors=np.eye(3))
    assert "--model" in refusal("implicit", tmp_path)
    message = refusal("implicit", tmp_path, "--model", "als")
    assert "--regularization" in message and "--alpha" in message


def test_an_unfitted_model_is_refused(tmp_path, refusal):
    AlternatingLeastSquares().save(str(tmp_path / "m.npz"))
    assert "has no item_factors" in refusal("implicit", tmp_path)
