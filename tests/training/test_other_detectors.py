"""The two-stage, dense and transformer detectors, through the commands and on real images."""

import json
import logging
from unittest.mock import patch

import cv2
import numpy as np
import pytest
import torch
from other_family_sizes import SIZES
from support import detector, disturbed, frame, outcome, result, settings, split, train, trained

from openwater.building import build
from openwater.cli.main import main
from openwater.data.batches import collate
from openwater.data.images import read_image
from openwater.data.samples import Sample
from openwater.evaluation.coco import coco_metrics
from openwater.inference.runtimes import open_runtime
from openwater.inference.weights import ModelCard, save_weights
from openwater.models.build import PARTS
from openwater.models.contract import as_input
from openwater.models.deployed import Network
from openwater.models.detector import begin_epoch, fuse
from openwater.training.module import DetectionModule
from openwater.training.step import Step

pytestmark = pytest.mark.slow

UNTRAINED = "backbone.pretrained=false"
SMALL = "backbone=yolov8", "model.width=0.125", "model.depth=0.1"
BRIEF = "epochs=2", "data.limit=2", "image_size=64"
CROP, OBJECT = 96, 28  # pixels


def export(*arguments):
    # pytest listens to every logger, and torch describes each traced step to a listener, at great cost.
    with patch.object(logging.getLogger("torch.__trace"), "handlers", []):
        return main(["export", *arguments])


@pytest.fixture(autouse=True)
def untimed(monkeypatch):
    monkeypatch.setattr("openwater.training.callbacks.has_device_to_itself", lambda _: False)


def resumed(output, keys, capsys):
    """The folder of a run that broke off as its second epoch began."""
    begin = DetectionModule.on_train_epoch_start

    def fail_in_the_second_epoch(module):
        assert module.current_epoch == 0
        begin(module)

    with patch.object(DetectionModule, "on_train_epoch_start", fail_in_the_second_epoch):
        assert train(output, *keys) == 1
    run = trained(output, *keys)
    assert "resuming after epoch 1" in capsys.readouterr().out
    return run


@pytest.mark.parametrize("row", ["libra_rcnn", "ghm", "tood head.atss_epochs=1", "rtdetr_r18"])
def test_a_head_with_state_or_random_draws_resumes_exactly(row, tmp_path, capsys):
    keys = [*f"experiment={row}".split(), *SMALL, *BRIEF, "recipe.min_warmup_updates=0"]
    unbroken = trained(tmp_path / "unbroken", *keys)
    assert outcome(resumed(tmp_path / "runs", keys, capsys)) == outcome(unbroken)


@pytest.mark.parametrize("row", [*SIZES, "experiment=mfef_full head=tood"])
def test_a_row_trains_resumes_evaluates_profiles_and_predicts(row, tmp_path, capsys):
    run = resumed(tmp_path / "runs", [*row.split(), *BRIEF, *[UNTRAINED] * (row in SIZES)], capsys)

    weights, data = f"weights={run}", ["data=synthetic", "data.limit=2"]
    assert main(["evaluate", weights, *data, "speed=false", f"output={tmp_path / 'scores'}"]) == 0
    found = json.loads((tmp_path / "scores" / "predictions.json").read_bytes())
    assert found == json.loads((run / "predictions.json").read_bytes())
    assert result(tmp_path / "scores")["metrics"] == result(run)["metrics"]

    assert main(["profile", weights, "speed=false", f"output={tmp_path / 'profile'}"]) == 0
    shares = result(tmp_path / "profile")["profile"]["parts"].values()
    assert sum(share["gflops"] for share in shares) == pytest.approx(result(run)["profile"]["gflops"])

    image = build(settings(*data)["data"]).split("val").frames[0].path
    assert main(["predict", weights, f"source={image}", "threshold=0", f"output={tmp_path / 'seen'}"]) == 0
    assert "score" in (tmp_path / "seen" / "predictions.json").read_text()
    for file in (*tmp_path.rglob("*.ckpt"), *tmp_path.rglob("*.safetensors")):
        file.unlink()  # over 1 GB a row


def stored(path, *keys):
    """Untrained, but with outputs that depend on the image."""
    model = disturbed(detector(*keys)).train()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 0.99
    with torch.no_grad():
        model(torch.rand(4, 3, 128, 128))
    card = ModelCard({part: settings(*keys)[part] for part in PARTS}, tuple("abcde"), 192)
    save_weights(path, model.state_dict(), card)
    return model.eval()


@pytest.mark.parametrize(
    "choices",
    [
        "model=ghm head.depth=1 model.levels=[5,6]",
        "model=tood head.depth=2 model.levels=[5,6]",
        "model=varifocalnet head.depth=1 model.levels=[5,6]",
        "model=rtdetr_r18 head.depth=1 head.queries=70 model.levels=[4,5]",
        "neck=hrfpn head=yolov8 model.levels=[4,6]",
        "neck=fpn_balanced head=yolov8 model.levels=[4,5,6]",
    ],
)
def test_export_for_any_batch_and_size(choices, tmp_path):
    model = stored(tmp_path / "w.safetensors", *choices.split(), *SMALL)
    assert export(f"weights={tmp_path / 'w.safetensors'}", f"output={tmp_path}") == 0
    images = torch.randint(256, (3, 96, 160, 3), dtype=torch.uint8)
    boxes, scores = Network(model)(images)
    assert (boxes[0] - boxes[1]).abs().max() > 0.2  # or the comparison would show nothing
    exported_boxes, exported_scores = open_runtime(tmp_path / "model.onnx")(images)
    torch.testing.assert_close(exported_boxes, boxes, rtol=0, atol=0.05)
    torch.testing.assert_close(exported_scores, scores, rtol=0.01, atol=1e-6)


def test_a_two_stage_export_is_refused(tmp_path, capsys):
    stored(tmp_path / "w.safetensors", "model=faster_rcnn", *SMALL)
    assert export(f"weights={tmp_path / 'w.safetensors'}", f"output={tmp_path / 'out'}") == 1
    assert "cannot be exported: a two-stage head" in capsys.readouterr().err
    assert not (tmp_path / "out" / "model.onnx").exists()


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("name", ["faster_rcnn", "ghm", "tood", "varifocalnet", "rtdetr_r18"])
def test_prediction_in_half_precision(name, precision):
    model = detector(f"model={name}", *SMALL)
    images = torch.randint(256, (1, 64, 64, 3), dtype=torch.uint8)
    (boxes, scores), (_, expected) = Network(model, precision)(images), Network(model)(images)
    assert boxes.dtype == scores.dtype == torch.float32
    assert boxes.isfinite().all()
    torch.testing.assert_close(scores.amax(1), expected.amax(1), rtol=0.1, atol=0)


@pytest.fixture(scope="module")
def crops(mini):
    """Around one object of each of four classes, scaled to a size that every head's anchors can match."""
    samples, random = {}, np.random.default_rng(0)
    for source in build(settings(f"data.root={mini}")["data"]).split("train").frames:
        for box, label in zip(source.boxes[~source.ignored], source.objects, strict=True):
            if label in samples or len(samples) == 4:
                continue
            scale = OBJECT / np.sqrt(np.prod(box[2:] - box[:2]))
            shift = CROP / 2 + random.uniform(-16, 16, 2) - scale * (box[:2] + box[2:]) / 2
            image = cv2.warpAffine(read_image(source.path), np.c_[scale * np.eye(2), shift], (CROP, CROP))
            boxes = scale * source.boxes + np.tile(shift, 2)
            is_whole, boxes = ((boxes >= 0) & (boxes <= CROP)).all(1), boxes.clip(0, CROP)
            labels = np.where(is_whole & ~source.ignored, source.labels, -1)
            is_seen = (boxes[:, 2:] > boxes[:, :2]).all(1)
            samples[label] = Sample(image, boxes[is_seen].astype(np.float32), labels[is_seen])
    assert len(samples) == 4
    return list(samples.values())


FEW_REGIONS = "head.proposals=100 head.region_sampler.count=64"
SLOW_LEARNERS = {  # the steps that each needs
    "rtdetr": 400,  # its queries need the batch norms' statistics to settle
    "yoloow": 600,  # its box loss is a mean over positives, so with one object it far outweighs objectness
}


@pytest.mark.parametrize(
    "choices",
    [
        f"experiment=faster_rcnn {FEW_REGIONS}",
        f"experiment=libra_rcnn {FEW_REGIONS}",
        "experiment=ghm",
        "experiment=tood",
        "experiment=varifocalnet",
        "experiment=rtdetr_r18 head.queries=30 head.denoising=10 model.levels=[4,5]",
    ],
    ids=lambda choices: choices.split()[0],
)
def test_a_head_overfits_a_few_real_images(choices, crops):
    model, batch = detector(*choices.split(), *SMALL), collate(crops)
    steps = next((count for name, count in SLOW_LEARNERS.items() if name in choices), 200)
    optimizer = torch.optim.Adam(model.parameters(), 2e-3, foreach=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=steps, pct_start=0.1)
    for number in range(steps):
        begin_epoch(model, 12 * number // steps, 12)
        optimizer.zero_grad()
        Step(model, "fp32")(batch)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10, foreach=True)
        optimizer.step()
        schedule.step()

    frames = [
        frame(crop.boxes, crop.labels, crop.labels < 0, number=number, size=(CROP, CROP))
        for number, crop in enumerate(crops)
    ]
    with torch.no_grad():
        fused = fuse(model)
        found = fused.head.select(*fused.head.decode(fused(as_input(batch.images))), 0.001, 100)
    metrics = coco_metrics(split(frames, tuple("abcde")), found, 100)
    assert metrics["AP50"] > 0.9
