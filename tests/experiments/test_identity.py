"""What makes a new run, and what does not."""

import json
import sys
from dataclasses import fields
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import job, outcome, run_folders, train, trained

from openwater.config.train import TrainerSettings, TrainSettings
from openwater.errors import OpenwaterError
from openwater.experiments.runs import folder as folder_module
from openwater.experiments.runs import job as job_module
from openwater.experiments.runs import results_version
from openwater.experiments.runs.folder import RunFolder
from openwater.experiments.runs.identity import canonical, digest, settings_identity
from openwater.models.build import build_detector

NECK = """
from own_layers import scaled
from openwater.parts import PAN

class OwnNeck(PAN):
    def forward(self, features):
        return {level: scaled(x) for level, x in super().forward(features).items()}
"""


@pytest.fixture
def own_part(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("scaled_neck.py").write_text(NECK)
    Path("own_layers.py").write_text("def scaled(x):\n    return 2 * x\n")
    yield "neck._target_=scaled_neck.OwnNeck"
    for module in ("scaled_neck", "own_layers"):
        sys.modules.pop(module, None)


@pytest.mark.parametrize(
    "overrides",
    [
        "logger=wandb workers=3 jobs=2 output=elsewhere cache_budget_gb=1",
        "trainer.devices=2 trainer.accelerator=cpu trainer.precision=32-true",
        "experiment=yolo11n neck=pan head.assigner.min_side=0.0",
        "+neck.output_unit=null +recipe.freeze_backbone=false",
    ],
)
def test_the_same_run(overrides):
    assert job("trainer.precision=32", *overrides.split()).id == job("trainer.precision=32").id


def test_each_setting_that_decides_the_result_makes_a_new_run():
    changes = [
        *("working_size=256", "views.flip=true", "assigner=tiny", "box_loss=nwd"),
        *("seed=0", "seed=1", "epochs=2", "batch_size=3", "image_size=128", "data.limit=4", "data.seed=1"),
        *("recipe.lr=0.02", "augmentation.flip=0", "head.box_gain=7", "model.levels=[2,3,4]", "pooling=rfb"),
        *("trainer.precision=bf16", "trainer.limit_train_batches=1", "trainer.check_val_every_n_epoch=2"),
    ]
    assert len({job("trainer.precision=32", change).id for change in changes}) == len(changes)
    assert job("seed=1").settings_id == job().settings_id


def test_the_data_counts_by_its_content_and_not_its_place(scenes):
    assert job(*scenes(lambda labels: None)).id == job().id

    assert job(*scenes(lambda labels: None), "data.detection_cap=500").id != job().id

    def move_one_box(labels):
        labels["annotations"][0]["bbox"][2] -= 1

    assert job(*scenes(move_one_box)).id != job().id


def test_an_argument_at_its_default_is_left_out():
    part = {"_target_": "openwater.parts.FasterBlock"}
    assert canonical(part | {"drop_path": 0.1}) == canonical(part) != canonical(part | {"drop_path": 0.2})


def test_the_users_code_counts_but_not_its_comments(own_part):
    first = job(own_part).id
    Path("own_layers.py").write_text('"""Layers."""\n\ndef scaled( x ):\n    # Twice.\n    return (2*x)\n')
    assert job(own_part).id == first
    Path("own_layers.py").write_text("def scaled(x):\n    return 3 * x\n")
    assert job(own_part).id != first


@pytest.mark.parametrize(
    "stored",  # the digests that 0.1.0 gave
    [pytest.param("95c98929012c6cd5", id="3.11.7"), pytest.param("43d020d7a6b44fe8", id="3.12.1 and 3.13.0")],
)
def test_the_users_code_keeps_the_id_that_an_older_python_gave_it(own_part, stored):
    source = """def scaled(x):\n    assert x.ndim, f"{vars(x)['name']} is a number"\n    return 2 * x\n"""
    Path("own_layers.py").write_text(source)
    new = job(own_part, "output=runs")
    inputs = new.inputs | {"code": new.inputs["code"] | {"own_layers": stored}}
    settings_id = settings_identity(new.settings, inputs, "fp32")
    folder = Path("runs", f"earlier-{digest([settings_id, 0])}")
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text("seed: 0")

    assert RunFolder.of(job(own_part, "output=runs")).path == folder.resolve()
    assert job(own_part, "output=runs", "seed=1").settings_id == settings_id
    Path("own_layers.py").write_text(source.replace("2 * x", "3 * x"))
    assert job(own_part, "output=runs").settings_id != settings_id


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are not lazy")
def test_a_part_s_annotations_need_not_be_importable(own_part):
    constructor = """
    def __init__(self, in_channels: OnlyForTypeChecking, **options):
        super().__init__(in_channels, **options)
"""
    Path("scaled_neck.py").write_text(NECK + constructor)
    assert build_detector(job(own_part).card.architecture, 2).neck.channels


def test_a_run_keeps_a_copy_of_the_users_parts(own_part):
    folder = trained(Path("runs"), own_part)
    assert sorted(file.name for file in (folder / "parts").iterdir()) == ["own_layers.py", "scaled_neck.py"]
    assert (folder / "parts" / "scaled_neck.py").read_text() == NECK


def test_a_change_in_our_results_asks_whether_to_reuse_or_retrain(tmp_path, capsys, monkeypatch):
    earlier = trained(tmp_path)

    def upgrade(*change):
        version = results_version.RESULTS_VERSION + 1
        monkeypatch.setitem(results_version.CHANGES, version, results_version.Change(*change))
        for module in (results_version, folder_module):
            monkeypatch.setattr(module, "RESULTS_VERSION", version)

    upgrade("MFEF's neck is wider", lambda job: "mfef" in job.name)
    assert train(tmp_path) == 0
    upgrade("mosaic has nine tiles")
    assert train(tmp_path) == 1
    assert "Changed: mosaic has nine tiles. Add changed_code=reuse" in capsys.readouterr().err
    assert train(tmp_path, "changed_code=reuse") == train(tmp_path) == 0
    assert "epoch 1/1" not in capsys.readouterr().out

    upgrade("the loss is another")
    assert train(tmp_path, "changed_code=retrain") == 0
    assert "epoch 1/1" in capsys.readouterr().out
    (superseded,) = run_folders(tmp_path / ".superseded")
    assert outcome(superseded) == outcome(earlier)


@pytest.mark.parametrize(("dtype", "changes"), [("uint8", 0), ("uint16", 1)])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_run_of_the_first_release_is_current_unless_its_pictures_are_deep(scenes, dtype, changes, suffix):
    def replace_a_picture(labels):
        image = labels["images"][0]
        for old in root.rglob(image["file_name"]):
            cv2.imwrite(old.with_suffix(suffix), np.ones((image["height"], image["width"], 3), dtype))
        image["file_name"] = str(Path(image["file_name"]).with_suffix(suffix))

    root = Path(scenes(lambda labels: None)[1].partition("=")[2])
    found = results_version.changes_since(1, job(*scenes(replace_a_picture)))
    assert found.count(results_version.CHANGES[2].what) == changes


# Another value for each key, or the argument that gives one. `weights` and `classes` have their own tests.
OTHER_VALUES = {
    **{"model": "model.depth=1", "backbone": "backbone=timm", "pooling": "pooling=rfb", "neck": "neck=afpn"},
    **{"head": "head.box_gain=7", "data": "data.seed=1", "augmentation": "augmentation.flip=0"},
    **{
        "crops": "crops.empty=0",
        "views": "views.flip=true",
        "recipe": "recipe.lr=1",
        "logger": "logger=wandb",
        "callbacks": "early_stopping",
    },
    **{"image_size": 128, "working_size": 320, "epochs": 2, "batch_size": 4, "seed": 1, "trust": "[mine]"},
    **{
        "output": "elsewhere",
        "dry_run": "true",
        "changed_code": "reuse",
        "corruptions": "all",
        "size_bins": "coco",
        "predict_with_second_look": "true",
        "device": "cpu",
        "jobs": 2,
    },
    **{"workers": 1, "cache_budget_gb": 1, "cuda_graph": "false", "compile": "true", "batches_at_once": 2},
    **{"trainer.accelerator": "auto device=cpu", "trainer.devices": 2, "trainer.precision": "bf16"},
    **{
        "trainer.check_val_every_n_epoch": 2,
        "trainer.limit_train_batches": 1,
        "trainer.deterministic": "true",
    },
    **{"trainer.others": "trainer.limit_test_batches=1"},
}
DECLARED = {field.name: field for field in fields(TrainSettings)}
DECLARED |= {f"trainer.{field.name}": field for field in fields(TrainerSettings)}


@pytest.mark.parametrize("key", DECLARED)
def test_every_key_says_truly_whether_it_decides_the_id(key):
    decides = DECLARED[key].metadata.get("decides_id")
    assert decides in (True, False), f"Declare {key} with setting(decides_id=…)."
    if key not in ("weights", "classes", "trainer"):
        value = str(OTHER_VALUES[key])
        change = value if "=" in value.split()[0] else f"{key}={value}"
        assert (job("working_size=256", *change.split()).id != job("working_size=256").id) == decides


def test_an_experiment_that_would_have_no_effect_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/mine.yaml").write_text("epochs: 3")
    with pytest.raises(OpenwaterError, match="# @package _global_"):
        job("experiment=mine")


@pytest.mark.parametrize(
    ("asked", "first", "second", "state", "is_same", "trains_in"),
    [
        ("auto", "bf16", "fp16", "stopped", True, "fp16"),
        ("auto", "fp16", "bf16", "finished", True, "bf16"),
        ("auto", "fp32", "bf16", "stopped", True, "fp32"),
        ("32", "fp32", "bf16", "stopped", False, "bf16"),
        ("0.1.0", "bf16", "fp16", "stopped", True, "fp16"),
        ("0.1.0", "fp32", "fp16", "finished", True, "fp32"),  # what auto then meant on a T4
        ("0.1.0", "fp32", "bf16", "finished", False, "bf16"),
    ],
)
def test_a_run_keeps_its_id_on_another_card(
    tmp_path, monkeypatch, asked, first, second, state, is_same, trains_in
):
    def job_on(card, *overrides):
        monkeypatch.setattr(job_module, "choose_precision", lambda *_: card)
        return job(f"output={tmp_path}", "trainer.precision=auto", *overrides)

    begun = job_on(first, f"trainer.precision={'32' if asked == '32' else 'auto'}")
    folder = RunFolder.of(begun)
    folder.begin(begun)
    if asked == "0.1.0":
        record = {key: folder.record[key] for key in ("format", "id", "wandb_id")}
        (folder.path / "run.json").write_text(json.dumps(record))
    if state == "finished":
        (folder.path / "result.json").write_text(json.dumps({"status": "finished"}))

    again = job_on(second)
    assert (again.id == begun.id, again.settings.trainer.precision) == (is_same, trains_in)
    if asked != "0.1.0":
        assert (job_on(second, "seed=1").settings_id == begun.settings_id) == is_same
