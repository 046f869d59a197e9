import gc
import shutil

import pytest
import torch

from .support import CHECKPOINTS, run


def pytest_collection_finish():
    # Otherwise every full collection goes through all that PyTorch and transformers have loaded.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def exported(tmp_path):
    def export(family, source, *flags):
        bundle = tmp_path / "bundle"
        assert run(family, source, bundle, *flags) == 0
        return bundle

    return export


@pytest.fixture
def refusal(tmp_path, capsys):
    """Gives the message of an export that must fail, and leave nothing behind."""

    def export(family, source, *flags):
        parent = tmp_path / "refused"
        assert run(family, source, parent / "bundle", *flags) == 1
        assert not list(parent.glob("*"))
        return capsys.readouterr().err

    return export


@pytest.fixture
def copied(tmp_path):
    """Copies a checkpoint's folder, leaving out the files named."""

    def copy(name, *left_out):
        ignore = shutil.ignore_patterns(*left_out)
        return shutil.copytree(CHECKPOINTS / name, tmp_path / name, ignore=ignore)

    return copy
