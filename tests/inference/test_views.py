"""Tiles, flips and scales: every object comes out once, whole, through every interface."""

import json
from itertools import pairwise

import numpy as np
import pytest
import torch
from inference import spots
from inference.spots import command
from support import result, trained

import openwater
from openwater.boxes import Detections, area, iou
from openwater.data.letterbox import Placement
from openwater.data.views import Views
from openwater.errors import OpenwaterError
from openwater.inference.merging import Seen, merge_views
from openwater.inference.weights import read_card

FRAME = (1000, 600)


def scattered(random, count, largest):
    """Boxes that may touch or overlap a little, as swimmers in a group do."""
    boxes = torch.empty(0, 4)
    while len(boxes) < count:
        size = np.exp(random.uniform(np.log(6), np.log(largest), 2))
        corner = random.uniform(0, FRAME - size)
        box = torch.tensor([*corner, *(corner + size)], dtype=torch.float32)
        if not (iou(boxes, box) > 0.05).any():
            boxes = torch.cat([boxes, box[None]])
    return boxes


def seen_by_an_oracle(boxes, views, random):
    """Each view reports whatever part of each object it shows."""
    seen = []
    for view in views.of(np.zeros((*FRAME[::-1], 3), np.uint8), FRAME):
        region = torch.tensor(view.placement.region)
        parts = boxes.clamp(region[:2].repeat(2), region[2:].repeat(2)).float()
        parts = parts[area(parts) > 0]
        scores = torch.tensor(random.uniform(0.6, 0.9, len(parts)), dtype=torch.float32)
        seen.append(
            Seen(Detections(parts, scores, torch.zeros(len(parts), dtype=torch.long)), view.placement)
        )
    return seen


@pytest.mark.parametrize(
    "views",
    [Views(256), Views(256, 0.1), Views(320, 0.5, whole_frame=True), Views(256, flip=True, scales=[1, 0.6])],
)
def test_objects_on_seams_are_neither_doubled_nor_split(views):
    random = np.random.default_rng(0)
    for _ in range(15):
        boxes = scattered(random, 25, largest=550)
        found = merge_views(seen_by_an_oracle(boxes, views, random), 300)
        assert len(found.boxes) == len(boxes)
        assert iou(boxes[:, None], found.boxes).amax(1).min() > 0.99
        assert found.scores.min() >= 0.6


@pytest.mark.parametrize("frame", [(1920, 1080), (641, 640), (700, 100), (64, 48)])
def test_tiles_cover_the_frame_with_at_least_their_overlap(frame):
    views = Views(640).of(np.zeros((*frame[::-1], 3), np.uint8), frame)
    assert {view.input_size for view in views} == {(640, 640)}
    for axis, length in enumerate(frame):
        spans = sorted({view.placement.region[axis::2] for view in views})
        assert (spans[0][0], spans[-1][1]) == (0, length)
        assert all(before[1] - after[0] >= 160 for before, after in pairwise(spans))
    assert len(views) == {1920: 8, 641: 2, 700: 2, 64: 1}[frame[0]]


def seen(rows, region=(0, 0, 200, 100), pass_number=0):
    rows = torch.tensor(rows, dtype=torch.float32).view(-1, 6)
    size = region[2] - region[0], region[3] - region[1]
    return Seen(
        Detections(rows[:, :4], rows[:, 4], rows[:, 5].long()), Placement(region, size, False, pass_number)
    )


def test_passes_are_averaged_and_one_that_misses_an_object_halves_its_score():
    first = seen([[10, 10, 30, 30, 0.9, 0], [60, 10, 80, 30, 0.8, 0]])
    second = seen([[14, 10, 34, 30, 0.3, 0], [60, 10, 80, 30, 0.2, 1]], pass_number=1)
    boxes, scores, labels = merge_views([first, second], 300)
    np.testing.assert_allclose(boxes, [[11, 10, 31, 30], [60, 10, 80, 30], [60, 10, 80, 30]], rtol=1e-6)
    assert (scores.tolist(), labels.tolist()) == (pytest.approx([0.6, 0.4, 0.1]), [0, 0, 1])
    assert len(merge_views([first, second], 2).boxes) == 2


def test_the_end_of_a_boat_mistaken_for_a_swimmer_at_a_seam_is_dropped():
    left = seen([[110, 40, 120, 60, 0.9, 0]], (0, 0, 120, 100))
    right = seen([[110, 30, 180, 70, 0.7, 1]], (80, 0, 200, 100))
    assert merge_views([left, right], 300).labels.tolist() == [1]


def test_views_that_find_nothing_give_nothing():
    empty = [
        seen([], region, number) for region in ((0, 0, 120, 100), (80, 0, 200, 100)) for number in (0, 1)
    ]
    assert merge_views(empty, 300).boxes.shape == (0, 4)


@pytest.mark.parametrize(
    "views",
    [
        {"tile": 128},
        {"tile": 128, "whole_frame": True},
        {"flip": True},
        {"tile": 128, "flip": True, "scales": [1, 0.5]},
    ],
)
def test_a_predictor_finds_a_swimmer_on_a_seam_and_a_boat_larger_than_a_tile(weights, views):
    swimmer, boat = (120, 20, 136, 36), (60, 80, 400, 240)
    predictor = openwater.load(weights, trust=[spots.__name__], image_size=512, views=views)
    found = predictor(spots.scene((512, 288), swimmer, boat))
    assert sorted(found.names) == ["boat", "swimmer"]
    np.testing.assert_allclose(found.boxes[np.argsort(found.labels)], [swimmer, boat], atol=1.5)


def test_evaluate_predict_and_a_fixed_export_follow_the_stored_views(tmp_path, weights):
    pytest.importorskip("onnxruntime")
    data = spots.write_data(tmp_path / "data", frames=3)
    views = {"image_size": 256, "views__tile": 128, "views__flip": True}
    assert (
        command("evaluate", weights=weights, data__root=data, store=True, output=tmp_path / "a", **views) == 0
    )
    assert read_card(tmp_path / "a").views == Views(128, flip=True)
    assert command("export", weights=tmp_path / "a", frame_size="256x144", output=tmp_path / "b") == 0
    assert result(tmp_path / "b")["export"]["input_size"] == [128, 128]
    assert command("evaluate", weights=tmp_path / "b", data__root=data, output=tmp_path / "c") == 0
    assert (
        result(tmp_path / "a")["metrics"]["AP"] == result(tmp_path / "c")["metrics"]["AP"] == pytest.approx(1)
    )

    # Seen in one piece, two swimmers would share the one box that this model has for them.
    image = spots.scene(swimmer=(10, 10, 20, 20))
    image[10:20, 230:240, 0] = 240
    source = spots.write_image(tmp_path / "two.png", image)
    for model in "ab":
        output = tmp_path / f"predicted-{model}"
        assert command("predict", weights=tmp_path / model, source=source, threshold=0.5, output=output) == 0
        assert len(json.loads((output / "predictions.json").read_bytes())) == 2
    with pytest.raises(OpenwaterError, match=r"views\.tile cannot change"):
        openwater.load(tmp_path / "b", trust=[spots.__name__], views={"tile": 0})


def test_a_run_on_crops_stores_its_views_and_evaluate_repeats_its_figures(tmp_path):
    keys = ["recipe=highres", "working_size=256", "views.tile=160", "assigner=tiny", "box_loss=nwd"]
    folder = trained(tmp_path / "runs", *keys, "augmentation=paste", "workers=1")
    card = read_card(folder)
    assert (card.image_size, card.views) == (256, Views(160))
    same_data = {"data": "synthetic", "data__limit": 5, "speed": False}
    assert command("evaluate", weights=folder, output=tmp_path / "again", **same_data) == 0
    found = [json.loads((where / "predictions.json").read_bytes()) for where in (folder, tmp_path / "again")]
    assert found[0] == found[1] != []


@pytest.mark.parametrize(
    "change",
    [
        {"tile": 100},
        {"tile": 32},
        {"overlap": 0.9},
        {"flip": "yes"},
        {"scales": 2},
        {"scales": [1.5]},
        {"tiles": 640},
    ],
)
def test_bad_views_are_named(change):
    with pytest.raises(OpenwaterError, match=f"views.{next(iter(change))}"):
        Views().changed(change)
