"""Code, pictures and run folders that were changed after training."""

import json
import os
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import job, outcome, result, run_folders, train, trained

import openwater
from openwater import OpenwaterError
from openwater.building import locate

PART = """
import torch
from edited_gain import GAIN

class Scaled(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()

    def forward(self, x):
        return x * GAIN
"""
CELL = """
import torch
GAIN, unrelated = 2, 1

def scaled(x):
    return x * GAIN

class InCell(torch.nn.Module):
    offset: int = 0

    def __init__(self, channels):
        super().__init__()

    def forward(self, x):
        return scaled(x) + self.offset
"""


@pytest.fixture
def own_part(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("edited_part.py").write_text(PART)
    Path("edited_gain.py").write_text("GAIN = 2")
    yield "pooling._target_=edited_part.Scaled"
    for module in ("edited_part", "edited_gain"):
        sys.modules.pop(module, None)


def gain(weights, *also):
    detector = openwater.load(weights, trust=["edited_part", *also]).runtime.detector
    (part,) = (module for module in detector.modules() if type(module).__name__ == "Scaled")
    return part(1)


def test_weights_never_run_through_edited_code_unasked(own_part):
    folder = trained(Path("runs"), own_part)
    alone = shutil.copy(folder / "model.safetensors", "alone.safetensors")
    Path("edited_gain.py").write_text("GAIN = 2  # a comment")
    assert gain(folder) == gain(alone) == 2

    Path("edited_gain.py").write_text("GAIN = 300")
    with pytest.raises(
        OpenwaterError, match=r"other results: edited_gain\..*trust=\[edited_part,stored_code\]"
    ):
        gain(folder)
    with pytest.raises(OpenwaterError, match=r"edited_gain\. To run the edited code"):
        gain(alone)
    assert [gain(folder, "stored_code"), gain(folder, "edited_code")] == [2, 300]


def test_a_module_edited_after_its_import_is_imported_again(own_part):
    first = job(own_part).id
    Path("edited_gain.py").write_text("GAIN = 300")
    assert job(own_part).id != first
    assert locate("edited_part.Scaled")(1)(1) == 300


@pytest.mark.parametrize("keeps_source", [True, False])
def test_a_part_in_a_notebook_cell_counts_by_its_code(monkeypatch, tmp_path, keeps_source):
    def id_after(cell):
        file, names = tmp_path / f"cell{len(list(tmp_path.iterdir()))}.py", {"__name__": "__main__"}
        file.write_text(cell)
        exec(compile(cell, file if keeps_source else "<stdin>", "exec"), names)
        monkeypatch.setattr(sys.modules["__main__"], "InCell", names["InCell"], raising=False)
        return job("pooling._target_=__main__.InCell").id

    assert id_after(CELL) == id_after(CELL.replace("2, 1", "2, 5  # a comment\n"))
    edits = [
        ("", ""),
        ("2, 1", "3, 1"),
        ("x * GAIN", "x / GAIN"),
        ("int = 0", "int = 1"),
        (") + s", ") - s"),
    ]
    assert len({id_after(CELL.replace(*edit)) for edit in edits}) == len(edits)


@pytest.fixture
def bitmaps(scenes):
    """A data set of BMP files, and a way to paint over one."""

    def as_bitmaps(labels):
        for image in labels["images"]:
            for old in root.rglob(image["file_name"]):
                cv2.imwrite(old.with_suffix(".bmp"), cv2.imread(old))
                old.unlink()
            image["file_name"] = str(Path(image["file_name"]).with_suffix(".bmp"))

    def paint():
        picture = min(root.rglob("*.bmp"))
        cv2.imwrite(picture, np.invert(cv2.imread(picture)))

    root = Path(scenes(lambda labels: None)[1].partition("=")[2])
    return scenes(as_bitmaps), paint


def test_an_edited_picture_of_the_same_size_makes_a_new_run(bitmaps, tmp_path):
    data, paint = bitmaps
    first, data = result(trained(tmp_path / "runs", *data)), [*data, f"output={tmp_path / 'runs'}"]
    paint()
    assert job(*data).id != first["id"]
    assert job(*data, "seed=1").settings_id == job(*data).settings_id != first["settings_id"]
    paint()
    assert job(*data).id == first["id"]


def test_a_run_of_the_first_release_asks_about_pictures_saved_since(bitmaps, tmp_path, capsys):
    data, paint = bitmaps
    record = trained(tmp_path / "runs", *data) / "run.json"
    stored = json.loads(record.read_bytes())
    record.write_text(json.dumps({key: stored[key] for key in stored.keys() - {"pixels", "settings_id"}}))
    assert train(tmp_path / "runs", *data) == 0
    os.utime(record, (1, 1))
    paint()
    assert train(tmp_path / "runs", *data) == 1
    assert "saved after the run began" in capsys.readouterr().err


def test_deleted_weights_come_back(tmp_path, capsys):
    folder = trained(tmp_path)
    whole = outcome(folder)
    capsys.readouterr()
    (folder / "model.safetensors").unlink()
    assert outcome(trained(tmp_path)) == whole
    assert "epoch 1/1" not in capsys.readouterr().out  # from the checkpoint

    for name in ("model.safetensors", "last.ckpt"):
        (folder / name).unlink()
    assert outcome(trained(tmp_path)) == whole
    (earlier,) = run_folders(tmp_path / ".superseded")
    assert result(earlier)["status"] == "finished"
