"""What a release has stored opens in every later one. The samples are never made again, only added to.

stored/format1 has two runs of `SAMPLE`: one finished, and one stopped before its last epoch.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import job, result, train

import openwater
from openwater.cli.main import main
from openwater.datasets import synthetic
from openwater.errors import OpenwaterError

STORED = Path(__file__).parent / "stored" / "format1"
SAMPLE = [
    *("model=yolov8n", "model.max_channels=64", "model.levels=[5]", "assigner=tiny"),
    *("data.object_scale=8", "recipe=demo", "recipe.images_per_update=2", "epochs=8"),
]


@pytest.fixture
def finished(tmp_path):
    return shutil.copytree(STORED / "finished", tmp_path / "runs" / "finished")


@pytest.fixture
def stopped(tmp_path):
    """Under the id that it has here, which follows the bytes that this OpenCV gives the scenes."""
    return shutil.copytree(STORED / "stopped", tmp_path / "runs" / f"stopped-{job(*SAMPLE).id}")


def test_weights_give_the_detections_that_were_stored(finished):
    frame = synthetic(object_scale=8, limit=5).split("val").frames[0]
    stored = [
        row for row in json.loads((finished / "predictions.json").read_bytes()) if row["image_id"] == frame.id
    ]
    found = openwater.load(finished, threshold=0.001, device="cpu", precision="fp32")(frame.path).records()
    distances = np.abs(
        np.array([row["bbox"] for row in found])[:, None] - [row["bbox"] for row in stored[:5]]
    )
    assert distances.max(2).min(0).max() < 0.1
    assert found[0]["score"] == pytest.approx(stored[0]["score"], rel=1e-3)


def test_a_run_is_read_and_reported(finished):
    (line,) = openwater.read_runs(finished).to_dict("records")
    assert (line["status"], line["params"]) == ("finished", result(finished)["profile"]["params"])
    assert main(["report", f"runs={finished}", "examples=0"]) == 0
    assert "is left out" not in (finished / "report" / "report.html").read_text(encoding="utf-8")


def test_a_checkpoint_resumes_to_the_losses_of_the_run_that_was_not_stopped(stopped, capsys):
    assert train(stopped.parent, *SAMPLE) == 0
    assert "resuming after epoch 7" in capsys.readouterr().out
    resumed, whole = (pd.read_csv(folder / "history.csv") for folder in (stopped, STORED / "finished"))
    pd.testing.assert_frame_equal(resumed.filter(like="loss"), whole.filter(like="loss"), rtol=0.02)
    assert result(stopped)["status"] == "finished"


def test_a_newer_checkpoint_is_refused_and_kept(stopped, capsys):
    torch.save(torch.load(stopped / "last.ckpt") | {"format": 2}, stopped / "last.ckpt")
    newer = (stopped / "last.ckpt").read_bytes()
    assert train(stopped.parent, *SAMPLE, "changed_code=reuse") == 1
    assert "has format 2, and this openwater reads up to 1" in capsys.readouterr().err
    assert (stopped / "last.ckpt").read_bytes() == newer


@pytest.mark.parametrize("name", ["run.json", "result.json"])
def test_a_newer_run_folder_is_refused(stopped, name, capsys):
    (stopped / name).write_text(json.dumps({"format": 2}))
    assert train(stopped.parent, *SAMPLE, "changed_code=reuse") == 1
    assert f"{name} has format 2" in capsys.readouterr().err


def test_newer_weights_are_refused(finished):
    path = finished / "model.safetensors"
    with safe_open(path, "pt") as file:
        card = json.loads(file.metadata()["openwater"])
    save_file(load_file(path), finished / "new.safetensors", {"openwater": json.dumps(card | {"format": 2})})
    with pytest.raises(OpenwaterError, match="has format 2"):
        openwater.load(finished / "new.safetensors")
