"""What is said of objects out of reach, against what assignment does in training."""

import logging
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import detector, frame, job, settings, split

from openwater.boxes import Targets, around
from openwater.building import build
from openwater.data.batches import collate
from openwater.data.packing import PackedImage
from openwater.data.samples import Sample
from openwater.experiments.sweeps import preflight
from openwater.inspection.reach import Objects, unreachable
from openwater.inspection.training_reach import FRAMES, Presentation, draw_objects, measure_reach
from openwater.models.losses.anchors import Grid
from openwater.parts import TaskAlignedAssigner
from openwater.transforms import Augmentation, Crops

CHANNELS = {3: 8, 4: 8, 5: 8}
BOX_TERMS = {"faster_rcnn": "proposal_box"}


def grids(size):
    return [Grid(2**level, size >> level, size >> level) for level in CHANNELS]


def sea(least, most, count=40, size=(1920, 1080)):
    """Frames of ten objects, whose sides are between these."""
    random, frames = np.random.default_rng(0), []
    for number in range(count):
        corners = random.uniform(0, np.subtract(size, most), (10, 2))
        boxes = np.hstack([corners, corners + random.uniform(least, most, (10, 2))])
        frames.append(frame(boxes, [0] * 10, number=number, size=size))
    return split(frames)


def reach(data, *keys):
    chosen = settings("model.width=0.125", *keys)
    crops = build(chosen["crops"]) if chosen["working_size"] else None
    size = chosen["image_size"]
    shown = Presentation(size, chosen["working_size"] or size, build(chosen["augmentation"]), crops)
    return measure_reach(detector("model.width=0.125", *keys), data, shown)


@pytest.mark.parametrize(
    ("keys", "misses_some"),
    [
        *((f"head={name}", True) for name in ("yolov8", "yolov10", "yoloow", "faster_rcnn")),
        *((f"head={name}", True) for name in ("tood head.atss_epochs=0", "varifocalnet")),
        *((keys, False) for keys in ("head=yolox", "head=ghm", "assigner=tiny")),
    ],
)
def test_an_object_is_in_reach_if_it_alone_gives_a_box_loss(keys, misses_some):
    def any_error(predicted, target, weights, is_positive):
        return torch.ones_like(weights)

    config = settings(*keys.split())["head"]
    head = build(config, _partial_=True)(
        CHANNELS, 2, **({"box_loss": any_error} if "box_loss" in config else {})
    )
    boxes = around(32 + 64 * torch.rand(24, 2), 64 ** torch.rand(24, 1) * (0.7 + 0.3 * torch.rand(24, 2)))
    labels, term = torch.zeros(24, dtype=torch.long), BOX_TERMS.get(keys.removeprefix("head="), "box")
    with torch.no_grad():
        outputs = head({level: torch.randn(1, 8, 128 >> level, 128 >> level) for level in CHANNELS})
        expected = [
            bool(head.loss(outputs, Targets(box[None, None], labels[None, :1], 4**7))[term] > 0)
            for box in boxes
        ]
    assert head.reaches(boxes, labels, grids(128)).tolist() == expected
    assert any(expected)
    assert all(expected) != misses_some


def test_an_assigner_with_rules_of_its_own_is_asked():
    class OnlyFirstClass(TaskAlignedAssigner):
        def __call__(self, boxes, logits, grids, targets):
            found = super().__call__(boxes, logits, grids, targets)
            return found._replace(is_positive=found.is_positive & (targets.labels == 0)[..., None])

    head = build(settings()["head"], _partial_=True)(CHANNELS, 2)
    boxes, labels = around(20 + 600 * torch.rand(100, 2), 3 + 9 * torch.rand(100, 2)), torch.arange(100) % 2
    stock = head.reaches(boxes, labels, grids(640))
    head.assigner = OnlyFirstClass()
    assert head.reaches(boxes, labels, grids(640)).tolist() == (stock & (labels == 0)).tolist()


def test_without_augmentation_it_is_the_share_that_inspect_gives():
    data = sea(9, 30)
    expected = unreachable(Objects.of(data).at(640), (3, 4, 5)).mean()
    assert reach(data, "augmentation=none").unreachable == pytest.approx(expected)


@pytest.mark.parametrize("crops", [None, Crops(scales=(0.4, 1.0))])
def test_zoom_and_crops_count_as_they_do_in_real_batches(crops):
    data, augmentation, random = (
        sea(7, 12, size=(256, 256)),
        Augmentation(scale=0.3),
        np.random.default_rng(0),
    )
    size, frame_size = (128, 192) if crops else (160, 160)
    stored = 192 if crops else 160
    blank = np.zeros((stored, stored, 3), np.uint8)
    image = PackedImage.of(blank, True) if crops else blank
    frames = [Sample(image, one.boxes * stored / 256, one.labels) for one in data.frames]
    cropper = crops.for_split(data, frame_size) if crops else None
    _, (boxes, labels, _) = collate(
        [augmentation(frames, n % 40, size, 1, random, cropper) for n in range(600)]
    )
    is_whole = ((boxes > 0) & (boxes < size)).all(2) & (labels >= 0)
    expected = unreachable(boxes[is_whole].numpy(), (3, 4, 5)).mean()
    shown = Presentation(size, frame_size, augmentation, crops)
    found = measure_reach(detector("model.width=0.125"), data, shown)
    assert found.unreachable == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize(
    ("keys", "sizes", "offered"),
    [
        ([], (12, 24), {"assigner", "model.levels", "image_size"}),
        (["head=yolov10", "working_size=640"], (15, 24), {"assigner", "model.levels", "working_size"}),
        (["head=varifocalnet"], (12, 24), {"model.levels", "image_size"}),
        (["head=faster_rcnn"], (40, 90), {"head.assigner.least_iou", "model.levels", "image_size"}),
        (["head=yoloow"], (600, 1000), {"head.anchors"}),
    ],
)
def test_each_fix_leaves_what_it_says(keys, sizes, offered):
    data = sea(*sizes)
    found = reach(data, *keys)
    assert {fix.partition("=")[0] for fix in found.fixes} == offered
    assert min(found.fixes.values()) < 0.05 < found.unreachable
    for fix, left in found.fixes.items():
        assert f"{fix} leaves {left:.1%}" in found.describe()
        kept = [key for key in keys if key.partition("=")[0] != fix.partition("=")[0]]
        assert reach(data, *kept, fix).unreachable == left


def test_objects_that_augmentation_drops_are_out_of_every_assigners_reach():
    found = reach(sea(2, 3.5), "assigner=tiny")
    assert found.unreachable == 1
    assert "too thin" in found.describe()
    assert list(found.fixes) == ["image_size=1920"]


def test_a_large_data_set_is_not_read_through_and_rare_objects_are_found():
    class Counting(list):
        reads = 0

        def __getitem__(self, index):
            self.reads += 1
            return super().__getitem__(index)

    data = sea(9, 30, count=1)
    frames = Counting(data.frames * 90_000)
    draw_objects(replace(data, frames=frames))
    assert frames.reads == FRAMES
    rare = draw_objects(replace(data, frames=[frame([], [])] * 5000 + data.frames))
    assert len(np.unique(rare.boxes, axis=0)) == 10


def test_preflight_warns_of_many_and_mentions_few(caplog):
    with caplog.at_level(logging.INFO, preflight.log.name):
        preflight.try_jobs([job("data.object_scale=3"), job("data.object_scale=12", "assigner=tiny")])
    many, few = (record for record in caplog.records if "no anchor reaches" in record.message)
    assert (many.levelname, few.levelname) == ("WARNING", "INFO")
    assert "image_size=" in many.message
    assert few.message.startswith("yolo11n-tiny-seed0: ")
