"""What holds for every family: flags, bad files, and the bundle's folder."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from nextup_export import bundle

from .support import CHECKPOINTS, edit_json, manifest, run

FACTORIZATION = CHECKPOINTS / "spotlight-factorization"


class Touches:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_the_installed_command_fills_an_empty_folder(tmp_path):
    command = Path(sys.executable).with_name("nextup-export")
    time = "--trained-until=1767225600"
    subprocess.run([command, "spotlight", FACTORIZATION, tmp_path, time], check=True)
    assert manifest(tmp_path)["trained_until"] == 1767225600


@pytest.mark.parametrize("time", ["2026-01-01", "2026-01-01T01:00:00+01:00"])
def test_trained_until_takes_a_date(time, exported):
    written = exported("spotlight", FACTORIZATION, "--trained-until", time)
    assert manifest(written)["trained_until"] == 1767225600


@pytest.mark.parametrize("time", ["yesterday", "1767225600000"])
def test_trained_until_refuses_other_times(time, tmp_path, capsys):
    with pytest.raises(SystemExit):
        run("spotlight", FACTORIZATION, tmp_path, "--trained-until", time)
    assert "is not Unix seconds or a date" in capsys.readouterr().err


def test_code_in_a_pickle_runs_only_with_the_flag(tmp_path, refusal, exported):
    weights = torch.load(FACTORIZATION / "state_dict.pt")
    torch.save(weights | {"extra": Touches(tmp_path / "ran")}, tmp_path / "model.pt")
    assert "--allow-pickle" in refusal("spotlight", tmp_path)
    assert not (tmp_path / "ran").exists()
    exported("spotlight", tmp_path, "--allow-pickle")
    assert (tmp_path / "ran").exists()


def test_a_folder_with_files_is_left_alone(tmp_path, capsys):
    (tmp_path / "notes").write_text("mine")
    assert run("spotlight", FACTORIZATION, tmp_path) == 1
    assert "already exists" in capsys.readouterr().err
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("notes", "mine")]


def test_a_terminated_export_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "write_manifest", lambda *_: os.kill(os.getpid(), signal.SIGTERM))
    assert run("spotlight", FACTORIZATION, tmp_path / "bundle") == 130
    assert not list(tmp_path.iterdir())


def test_a_bundle_tells_nothing_of_the_exporting_machine(exported):
    written = exported("spotlight", CHECKPOINTS / "spotlight-pooling")
    assert b".py" not in (written / "user.onnx").read_bytes()


@pytest.mark.parametrize("family", ["implicit", "once", "recbole", "recformer", "recstudio"])
def test_another_familys_checkpoint_is_refused(family, refusal):
    assert "error: " in refusal(family, FACTORIZATION / "state_dict.pt")


def test_a_missing_or_damaged_checkpoint_is_named(tmp_path, refusal):
    assert "nowhere does not exist" in refusal("spotlight", tmp_path / "nowhere")
    assert "has no state_dict.pt" in refusal("spotlight", tmp_path)
    (tmp_path / "text.pt").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "text.pt is not a PyTorch checkpoint" in refusal("spotlight", tmp_path / "text.pt")
    (tmp_path / "cut.pt").write_bytes((FACTORIZATION / "state_dict.pt").read_bytes()[:4000])
    assert "cut.pt as a checkpoint" in refusal("spotlight", tmp_path / "cut.pt")


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"gate.weight": torch.ones(2)}, "does not use: gate.weight"),
        ({"item_biases.weight": torch.ones(60)}, "has 1 axes, not 2"),
        ({"user_embeddings.weight": torch.ones(30, 5)}, "different widths: [5, 16]"),
        ({"item_biases.weight": 1 / (torch.arange(60.0) - 41)[:, None]}, "row 41 of items-bias"),
    ],
)
def test_weights_that_do_not_make_the_model_are_named(changed, message, tmp_path, refusal):
    torch.save(torch.load(FACTORIZATION / "state_dict.pt") | changed, tmp_path / "model.pt")
    assert message in refusal("spotlight", tmp_path)


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["a", "b"], "has 2 ids, but the checkpoint has 60 rows"),
        ([*range(59), 7], "'7' would be in items.ids twice"),
        ([" ", *range(59)], "row 0 of items.ids is blank"),
    ],
)
def test_ids_must_name_each_row_once(ids, message, tmp_path, refusal):
    (tmp_path / "ids").write_text("\n".join(map(str, ids)))
    assert message in refusal("spotlight", FACTORIZATION, "--item-ids", tmp_path / "ids")


def test_a_bad_setting_is_named_with_its_place(copied, refusal):
    folder = copied("spotlight-pooling")
    message = refusal("spotlight", folder, "--max-sequence-length", 0)
    assert "--max-sequence-length must be a whole number above 0, not '0'" in message
    edit_json(folder / "settings.json", max_sequence_length="ten")
    assert "settings.json must be a whole number above 0, not 'ten'" in refusal("spotlight", folder)
    (folder / "settings.json").write_text("{")
    assert "settings.json as JSON" in refusal("spotlight", folder)
