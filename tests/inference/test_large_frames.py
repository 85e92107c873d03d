"""A very large frame is searched in pieces at the trained scale, through every interface."""

import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from inference import spots
from inference.spots import command
from support import frame, job, result, split

import openwater
from openwater.data.framing import Framing, frame_side_of
from openwater.data.views import Views
from openwater.errors import OpenwaterError
from openwater.inference.weights import read_card

SIZE = (2400, 1000)  # for weights that were trained on frames of 256 px, at 128
SWIMMERS = [(100, 100, 108, 106), (1020, 500, 1032, 508), (2380, 980, 2390, 990)]
BOAT = (1400, 200, 2100, 620)


@pytest.fixture
def weights(tmp_path):
    return spots.write_weights(tmp_path / "w.safetensors", frame_side=256)


def mosaic():
    return np.maximum.reduce([spots.scene(SIZE, swimmer, BOAT) for swimmer in SWIMMERS])


def load(weights, **options):
    return openwater.load(weights, trust=[spots.__name__], **options)


def boxes_of(found, name):
    return sorted(box for box, own in zip(found.boxes.tolist(), found.names, strict=True) if own == name)


def write_mosaic_data(root):
    objects = [*((1, box) for box in SWIMMERS), (2, BOAT)]
    labels = {
        "images": [{"id": 1, "file_name": "a.png", "width": SIZE[0], "height": SIZE[1]}],
        "annotations": [
            {"id": key, "image_id": 1, "category_id": kind, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            for key, (kind, (x0, y0, x1, y1)) in enumerate(objects, 1)
        ],
        "categories": [{"id": 1, "name": "swimmer"}, {"id": 2, "name": "boat"}],
    }
    spots.write_image(root / "images" / "val" / "a.png", mosaic())
    (root / "annotations").mkdir()
    (root / "annotations" / "instances_val.json").write_text(json.dumps(labels))
    return root


@pytest.mark.parametrize("views", [{}, {"tile": 160}, {"flip": True, "scales": [1, 0.6]}])
def test_swimmers_and_a_boat_larger_than_a_piece_are_each_found_once(weights, views):
    found = load(weights, views=views)(mosaic())
    np.testing.assert_allclose(boxes_of(found, "swimmer"), SWIMMERS, atol=2)
    np.testing.assert_allclose(boxes_of(found, "boat"), [BOAT], atol=20)


def test_an_explicit_image_size_is_obeyed(weights):
    predictor = load(weights, image_size=128)
    assert [view.pixels.shape for view in predictor.prepare(mosaic()).views] == [(53, 128, 3)]
    assert predictor(mosaic()).names.count("swimmer") < len(SWIMMERS)


def test_pieces_begin_beyond_twice_the_shrink_of_training():
    assert [Framing(640, Views(), 5456).needs_pieces((side, 100)) for side in (10_912, 10_913)] == [
        False,
        True,
    ]
    lying = Framing(640, Views(), 5456, fixed=(672, 384))  # it shrinks an upright frame further
    assert [lying.needs_pieces(size) for size in ((8000, 4000), (4000, 8000))] == [False, True]


@pytest.mark.parametrize("size", [(3001, 2003), (5000, 7), (90, 2500)])
@pytest.mark.parametrize("fixed", [None, (160, 96)])
def test_pieces_cover_the_frame_at_the_trained_scale(size, fixed):
    *pieces, whole = Framing(128, Views(), 300, fixed).views_of(np.zeros((*size[::-1], 3), np.uint8))
    covered = np.zeros(size[::-1], bool)
    for piece in pieces:
        left, top, right, bottom = piece.placement.region
        covered[top:bottom, left:right] = True
        assert piece.pixels.shape[:2] == pytest.approx(
            np.multiply([bottom - top, right - left], 128 / 300), abs=1
        )
    assert covered.all()
    assert whole.placement.region == (0, 0, *size)
    assert not fixed or {view.input_size for view in (*pieces, whole)} == {fixed}


def test_the_whole_view_counts_only_for_large_objects(weights):
    swimmer = (1004, 504, 1034, 534)
    image = spots.scene(SIZE, swimmer)
    (coarse,) = load(weights, image_size=128)(image).boxes
    assert abs(coarse - swimmer).max() > 5
    np.testing.assert_allclose(load(weights)(image).boxes, [swimmer], atol=1)


def test_pieces_are_not_all_held_at_once(tmp_path):
    predictor, image = load(spots.write_weights(tmp_path / "w.safetensors", frame_side=128)), mosaic()
    predictor(spots.scene())
    tracemalloc.start()
    try:
        predictor(image)
        assert tracemalloc.get_traced_memory()[1] < image.nbytes / 3
    finally:
        tracemalloc.stop()


def test_evaluate_and_a_fixed_export_follow_the_same_rule(weights, tmp_path):
    pytest.importorskip("onnxruntime")
    options = {"data__root": write_mosaic_data(tmp_path / "data"), "speed": False}
    assert command("export", weights=weights, frame_size="256x144", output=tmp_path / "export") == 0
    for name, model in {"a": weights, "b": tmp_path / "export"}.items():
        assert command("evaluate", weights=model, output=tmp_path / name, **options) == 0
        assert result(tmp_path / name)["metrics"]["AP50"] == 1
    np.testing.assert_allclose(boxes_of(load(tmp_path / "export")(mosaic()), "swimmer"), SWIMMERS, atol=2)

    whole = tmp_path / "whole"
    assert command("evaluate", weights=weights, image_size=128, store=True, output=whole, **options) == 0
    assert result(whole)["metrics"]["per_class"]["swimmer"]["AP50"] == 0
    assert not load(whole).runtime.framing.needs_pieces(SIZE)  # as its thresholds were chosen


def test_new_weights_store_the_size_of_their_training_frames():
    planned = job()
    assert {planned.card.frame_side} == {
        max(f.width, f.height) for f in planned.dataset.split("train").frames
    }
    assert read_card(Path(__file__).parents[1] / "stored" / "format1" / "finished").frame_side == 5456
    sides = [1920] * 80 + [3840] * 19 + [20_000]
    assert frame_side_of(split([replace(frame([], []), width=side) for side in sides])) == 3840


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image_size": 64_000}, "image_size is at most 8,192"),
        ({"image_size": 64_000, "views": {"tile": 640}}, "32,000 with views.tile"),
        ({"views": {"tile": 64_000}}, "views.tile is at most 8,192"),
        ({"views": {"scales": np.linspace(0.2, 1, 17).tolist()}}, "at most 16"),
    ],
)
def test_absurd_sizes_are_refused(weights, options, message):
    with pytest.raises(OpenwaterError, match=message):
        load(weights, **options)


@pytest.mark.parametrize("name", ["evaluate", "export", "predict", "profile", "untrained profile"])
def test_every_command_refuses_an_absurd_image_size(weights, data, tmp_path, name, capsys):
    own = {"predict": {"source": data}, "untrained profile": {"weights": "null"}}.get(name, {})
    options = {"weights": weights, "image_size": 64_000, "output": tmp_path / "out"} | own
    assert command(name.split()[-1], **options) == 1
    assert "image_size is at most 8,192" in capsys.readouterr().err


def test_a_size_that_the_memory_cannot_hold_gets_a_message(weights, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(spots.Clamp, "forward", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(OpenwaterError, match="not enough memory"):
        load(weights)(spots.scene())
    assert command("profile", weights=weights, output=tmp_path / "out") == 1
    assert "not enough memory" in capsys.readouterr().err
