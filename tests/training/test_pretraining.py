"""Starting one model from another's weights: only true counterparts are loaded."""

from functools import cache

import pytest
import torch
from inference import pt_files
from safetensors.torch import load_file
from support import TINY, detector, disturbed, job, run_folders, settings, split, trained

import openwater
from openwater.cli.main import main
from openwater.errors import OpenwaterError
from openwater.experiments.runs.results_version import changes_since
from openwater.inference.weights import ModelCard, read_card, save_weights
from openwater.models.build import PARTS
from openwater.training.finetune import start_from

NARROW, CLASSES = "model.width=0.125", ("swimmer", "boat")
COCO = ("person", "boat", *(f"thing{number}" for number in range(78)))
STILL = ("recipe.lr=0", "recipe.warmup_bias_lr=0")


@cache
def source(*keys, classes=CLASSES):
    return disturbed(detector(NARROW, *keys, num_classes=len(classes))).half().float()


def stored(folder, *keys, classes=CLASSES):
    card = ModelCard({part: settings(NARROW, *keys)[part] for part in PARTS}, classes, 96)
    save_weights(folder / "w.safetensors", source(*keys, classes=classes).state_dict(), card)
    return folder / "w.safetensors"


def started(weights, *keys, classes=CLASSES, renames=None):
    """The model, the names of the tensors that changed, and the account."""
    model = detector(NARROW, *keys, num_classes=len(classes))
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    account = start_from(weights, model, split([], classes), renames)
    return model, {name for name, now in model.state_dict().items() if not now.equal(before[name])}, account


def assert_same(module, other):
    torch.testing.assert_close(module.state_dict(), other.state_dict(), rtol=0, atol=0)


def under(names, *prefixes):
    return {name for name in names if name.startswith(prefixes)}


@pytest.mark.parametrize("keys", [(), ("experiment=mfef_full",), ("head=yolov10",), ("head=yolox",)])
def test_the_same_model_is_loaded_whole(tmp_path, keys):
    model, _, account = started(stored(tmp_path, *keys), *keys)
    assert_same(model, source(*keys, classes=CLASSES))
    assert "backbone 100%, neck 100%, head 100%. Classes kept: swimmer, boat. New classes: none." in account


def test_mfef_starts_from_yolo11_level_by_level(tmp_path):
    yolo = source(classes=COCO)
    model, changed, account = started(pt_files.write(tmp_path / "y.pt", yolo, COCO), "experiment=mfef_full")
    assert_same(model.backbone.stages["5"][3], yolo.backbone.stages["5"][3])
    assert_same(model.backbone.stages["3"][1].merge, yolo.backbone.stages["3"][1].merge)
    assert_same(model.neck.top_down[1].block, yolo.neck.top_down[1].block)
    assert_same(model.neck.bottom_up[1].resize, yolo.neck.bottom_up[0].resize)  # both lead to P4
    assert_same(model.head.box_branches[1:], yolo.head.box_branches[:2])
    assert not under(changed, "head.box_branches.0", "head.class_branches.0", "neck.bottom_up.0")
    assert not under(changed, "backbone.stages.5.2.merge.", "backbone.stages.3.1.units")

    loaded = sum(one.numel() for name, one in model.neck.named_parameters() if f"neck.{name}" in changed)
    assert f"neck {100 * loaded // sum(one.numel() for one in model.neck.parameters())}%" in account


@pytest.mark.parametrize("to_dual", [True, False])
@torch.no_grad()
def test_the_pooling_branch_of_dbsppf_computes_what_sppf_did(tmp_path, to_dual):
    old, new = ("pooling=sppf", "pooling=dbsppf")[:: 1 if to_dual else -1]
    models = [source(old, classes=CLASSES), started(stored(tmp_path, old), new)[0].eval()]
    single, dual = (model.backbone.stages["5"][2] for model in models[:: 1 if to_dual else -1])
    x, branch = torch.randn(1, 128, 16, 16), []
    with dual.merge_pools.register_forward_hook(lambda *call: branch.append(call[2])):
        dual(x)
    torch.testing.assert_close(branch[0], single(x))


def test_dflm_starts_from_yolov8_and_no_norm_comes_without_its_convolution(tmp_path):
    yolo = source("model=yolov8s", classes=COCO)
    model, changed, account = started(pt_files.write(tmp_path / "y.pt", yolo, COCO), "experiment=dflm_full")
    assert_same(model.backbone.stages["5"][2], yolo.backbone.stages["5"][2])
    assert_same(model.head.box_branches[1], yolo.head.box_branches[0])
    assert not under(changed, "neck", "backbone.stages.4.0", "head.box_branches.0", "head.box_branches.2.0")
    assert "neck 0%" in account


def test_lists_by_level_are_not_loaded_one_level_off(tmp_path):
    keys = "neck=afpn", "head=yolox"
    _, changed, _ = started(stored(tmp_path, *keys), *keys, "model.levels=[2,3,4]")
    assert under(changed, "neck.entries.3")
    assert not under(changed, "head", "neck.rounds")


def test_weights_of_another_size_are_refused(tmp_path):
    with pytest.raises(OpenwaterError, match="another model"):
        started(stored(tmp_path), "model.width=0.25")


def test_class_rows_follow_names_whatever_their_case_and_the_users_map(tmp_path):
    names = ("BOAT", "car", "person", "ship")
    renames = {"person": "swimmer", "ship": "boat"}
    model, _, account = started(stored(tmp_path, classes=names), classes=(*CLASSES, "buoy"), renames=renames)
    old, new = (one.head.class_branches[1][2].weight for one in (source(classes=names), model))
    assert new[0].equal(old[2])
    torch.testing.assert_close(new[1], (old[0] + old[3]) / 2)
    assert "kept: swimmer (from person), boat (from BOAT and ship). New classes: buoy." in account


def test_a_narrower_class_branch_says_how_to_keep_the_classes(tmp_path):
    weights = pt_files.write(tmp_path / "y.pt", source(classes=COCO), COCO)
    account = started(weights, "experiment=openwater_n")[2]
    assert "backbone 100%, neck 100%" in account
    assert "kept: none" in account
    assert "+head.min_class_width=80" in account
    assert "kept: boat." in started(weights, "experiment=openwater_n", "+head.min_class_width=80")[2]


def test_training_takes_the_model_size_and_classes_of_a_pt_file(tmp_path):
    weights = pt_files.write(tmp_path / "yolo11n.pt", source(classes=COCO), COCO, 64)
    keys = [key for key in TINY if not key.startswith(("model.", "image_size"))]
    keys += [f"weights={weights}", "classes={person:swimmer}", *STILL, f"output={tmp_path / 'runs'}"]
    assert main(["train", *keys]) == 0
    (run,) = run_folders(tmp_path / "runs")
    card, rows = read_card(run), load_file(run / "model.safetensors")["head.class_branches.0.2.weight"]
    assert card.image_size == 64
    person = source(classes=COCO).head.class_branches[0][2].weight[0]
    torch.testing.assert_close(rows[card.classes.index("swimmer")], person)


def test_the_report_says_that_a_row_was_pretrained(tmp_path):
    weights = pt_files.write(tmp_path / "yolo11n.pt", source(classes=COCO), COCO)
    trained(tmp_path / "runs", "experiment=mfef_full", f"weights={weights}")
    openwater.report(runs=tmp_path / "runs", output=tmp_path / "report")
    page = (tmp_path / "report" / "report.html").read_text()
    assert f"Pretrained, from {tmp_path.name}/yolo11n.pt: mfef_full" in page


@pytest.mark.parametrize(
    ("keys", "classes", "is_affected"),
    [
        (["box_loss=nwd"], CLASSES, False),
        (["model.levels=[2,3,4]"], CLASSES, True),
        ([], ("Swimmer", "boat"), True),
    ],
)
def test_earlier_runs_are_asked_about_only_if_they_started_otherwise(tmp_path, keys, classes, is_affected):
    started_job = job(*keys, f"weights={stored(tmp_path, classes=classes)}", f"output={tmp_path / 'runs'}")
    assert any("counterpart" in change for change in changes_since(3, started_job)) == is_affected
