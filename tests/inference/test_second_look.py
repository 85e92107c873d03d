"""Looking twice, with a detector whose right answers are known: it boxes each patch of bright pixels."""

import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from inference import spots
from support import job, result, trained

import openwater
from openwater.boxes import Detections, iou
from openwater.inference.loading import open_model
from openwater.inference.second_look import GRIDS, WINDOW, look_twice
from openwater.inference.weights import TunedSecondLook, read_card

TRUST = [spots.__name__]
SIZE = 1280, 768


class Patches:
    """It is surer of a larger patch, and notes the size of each input."""

    def __init__(self):
        self.inputs = []

    def __call__(self, images):
        self.inputs += [(image.shape[1], image.shape[0]) for image in images]
        return [self.find(image.numpy()) for image in images]

    def find(self, image):
        stats = torch.tensor(cv2.connectedComponentsWithStats(np.uint8(image[..., 0] > 160))[2][1:]).float()
        boxes = torch.cat([stats[:, :2], stats[:, :2] + stats[:, 2:4]], 1)
        return Detections(boxes, (stats[:, 2] / 12).clamp(max=0.9), torch.zeros(len(boxes), dtype=torch.long))

    @property
    def pixels(self):
        return sum(width * height for width, height in self.inputs)


def sea(boxes):
    image = np.full((SIZE[1], SIZE[0], 3), 60, np.uint8)
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = 255
    return torch.from_numpy(image)[None]


def swimmers(count, seed=0):
    """In distinct cells of a grid that reaches the edges, so that no two touch."""
    random = np.random.default_rng(seed)
    cells = random.choice(40 * 24, count, replace=False)
    corners = np.column_stack([cells % 40, cells // 40]) * 32 + 2 * random.integers(0, 7, (count, 2))
    return np.hstack([corners, corners + 2 * random.integers(4, 9, (count, 2))]).tolist()


def assert_finds_each_once(found, boxes):
    assert len(found.boxes) == len(boxes)
    assert iou(torch.tensor(boxes).float()[:, None], found.boxes).amax(1).min() > 0.99


@pytest.mark.parametrize("fixed", [None, (640, 384)])
@pytest.mark.parametrize(("count", "seed"), [(1, 0), (5, 1), (12, 2), (40, 3), (500, 4)])
def test_every_object_is_found_once_by_both_looks(count, seed, fixed):
    detect, boxes = Patches(), swimmers(count, seed)
    (found,) = look_twice(detect, sea(boxes), 0.5, fixed)
    assert_finds_each_once(found, boxes)
    widths = found.boxes[:, 2] - found.boxes[:, 0]
    expected = ((widths / 24).clamp(max=0.9) + 2 * (widths / 12).clamp(max=0.9)) / 3
    torch.testing.assert_close(found.scores, expected, atol=1e-4, rtol=0)
    allowed = {fixed} if fixed else {(640, 384), SIZE, *((grid * WINDOW,) * 2 for grid in GRIDS)}
    assert set(detect.inputs) <= allowed
    if not fixed:
        assert detect.pixels <= (0.45 if count <= 5 else 1.25) * SIZE[0] * SIZE[1]


def test_empty_sea_and_large_objects_get_only_the_first_pass():
    for boxes in ([], [[100, 200, 400, 330]]):
        detect = Patches()
        (found,) = look_twice(detect, sea(boxes), 0.5)
        assert (found.boxes.tolist(), detect.inputs) == (boxes, [(640, 384)])
        assert found.scores.tolist() == pytest.approx([0.9] * len(boxes))


def test_nothing_is_found_across_a_seam_or_in_a_part_of_a_boat():
    """The boats reach into two windows from the sides that touch once they are packed."""
    boxes = [[300, 300, 312, 312], [900, 300, 910, 310], [350, 280, 560, 330], [660, 280, 860, 330]]
    (found,) = look_twice(Patches(), sea(boxes), 0.5)
    assert_finds_each_once(found, boxes)
    assert found.scores[:2].tolist() == pytest.approx([0.9, 0.9])


def test_a_speck_beside_a_candidate_is_found_but_one_alone_is_missed():
    seen, beside, alone = [300, 300, 312, 312], [330, 300, 331, 301], [900, 500, 901, 501]
    (found,) = look_twice(Patches(), sea([seen, beside, alone]), 0.5)
    assert_finds_each_once(found, [seen, beside])


def test_a_frames_detections_do_not_depend_on_its_batch():
    images = [sea(swimmers(count, count)) for count in (3, 0, 9)]
    together = look_twice(Patches(), torch.cat(images), 0.5)
    torch.testing.assert_close(together, [look_twice(Patches(), image, 0.5)[0] for image in images])


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    root = tmp_path_factory.mktemp("second_look")
    spots.write_weights(root / "model.safetensors")
    return root


def write_swimmers(root, side):
    """Frames of 640×384 with one swimmer each. Shrinking dilutes a small one's colour, and so its score."""
    random = np.random.default_rng(0)
    for split in ("train", "val"):
        for number in range(12):
            left, top = (random.integers(5, [60, 35]) * 10).tolist()
            image = spots.scene((640, 384), swimmer=(left, top, left + side, top + side))
            spots.write_image(root / "images" / split / f"{split}{number}.png", image)
            (labels := root / "labels" / split).mkdir(parents=True, exist_ok=True)
            row = [(left + side / 2) / 640, (top + side / 2) / 384, side / 640, side / 384]
            (labels / f"{split}{number}.txt").write_text(" ".join(map(str, [0, *row])))
    (root / "classes.txt").write_text("\n".join(spots.CLASSES))
    return {"root": root}


def tuned(toy, data, output, **keys):
    keys |= {"trust": TRUST, "store": True, "speed": False, "output": output}
    return openwater.evaluate(
        weights=toy, data=data, image_size=640, views={"second_look": True}, **keys
    ).path


def test_the_smallest_first_pass_that_loses_nothing_is_stored(toy, tmp_path, capsys):
    folder = tuned(toy, write_swimmers(tmp_path / "large", side=24), tmp_path / "tuned")
    assert (read_card(folder).views.second_look, read_card(folder).views.first_pass) == (True, 0.33)
    figures = result(folder)["second_look"]
    assert figures["second_look"]["recall"] == figures["full_pass"]["recall"] == {"swimmer": 1}
    assert figures["second_look"]["megapixels"] < 0.5 * figures["full_pass"]["megapixels"]
    assert "Second look: a first pass at 211 px" in capsys.readouterr().out


def test_the_full_pass_is_kept_where_a_first_pass_would_lose_objects(toy, tmp_path, capsys, monkeypatch):
    def blind_to_the_faint(self, features):
        return {level: x * (x > 0.7) for level, x in features.items()}

    monkeypatch.setattr(spots.Through, "forward", blind_to_the_faint)
    folder = tuned(toy, write_swimmers(tmp_path / "specks", side=1), tmp_path / "tuned")
    assert not read_card(folder).views.second_look
    assert result(folder)["metrics"]["per_class"]["swimmer"]["AP50"] == pytest.approx(1)
    assert "The full pass is kept" in capsys.readouterr().out


def test_a_tuned_second_look_is_for_predicting_and_not_for_repeating_a_runs_scores(toy, tmp_path):
    look = TunedSecondLook(
        0.4, {"swimmer": 0.11, "boat": 0.12}, {"swimmer": [0.3] * 100, "boat": [0.4] * 100}
    )
    stored = {"thresholds": {"swimmer": 0.5, "boat": 0.5}, "second_look": look}
    weights = spots.write_weights(tmp_path / "model.safetensors", **stored)

    def looks(runtime):
        return runtime.card.views.second_look and runtime.card.views.first_pass, runtime.card.thresholds[
            "boat"
        ]

    assert looks(openwater.load(weights, trust=TRUST).runtime) == (0.4, 0.12)
    assert openwater.load(weights, trust=TRUST, recall=0.9).thresholds["boat"] == pytest.approx(0.4)
    assert looks(open_model(weights, trust=TRUST, views={"second_look": True})) == (0.4, 0.12)
    for other in ({"views": {"second_look": False}}, {"views": {"flip": True}}, {"image_size": 256}):
        assert looks(openwater.load(weights, trust=TRUST, **other).runtime) == (False, 0.5)
    assert looks(open_model(weights, trust=TRUST)) == (False, 0.5)


@pytest.mark.parametrize("frame_size", [None, "640x384"])
def test_an_export_looks_twice_as_its_weights_do(toy, tmp_path, frame_size):
    pytest.importorskip("onnxruntime")
    data = write_swimmers(tmp_path / "data", side=24)
    options = {"trust": TRUST, "image_size": 640, "views": {"second_look": True}}
    export = openwater.export(
        weights=toy, data=data, frame_size=frame_size, output=tmp_path / "out", **options
    )
    exported = openwater.load(export.path, trust=TRUST, threshold=0.2)
    assert exported.runtime.card.views.first_pass == 0.33
    assert exported.runtime.input_size == (frame_size and (224, 160))
    found = exported(spots.scene((640, 384), swimmer=(401, 203, 425, 227)))
    np.testing.assert_allclose(found.boxes, [[401, 203, 425, 227]], atol=1.5)
    if frame_size:
        example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "onnx_detect.py"))
        with pytest.raises(ValueError, match=r"views\.second_look=false"):
            example["Detector"](str(export.path))


def test_a_very_large_frame_is_looked_at_twice_piece_by_piece(tmp_path):
    weights = spots.write_weights(tmp_path / "model.safetensors", frame_side=128)
    predictor = openwater.load(weights, trust=TRUST, threshold=0.3, views={"second_look": True, "tile": 384})
    found = predictor(spots.scene((1500, 900), swimmer=(1201, 703, 1221, 723)))
    np.testing.assert_allclose(found.boxes, [[1201, 703, 1221, 723]], atol=1.5)


def test_training_validates_with_it_and_keeps_the_full_pass_without_evidence(tmp_path, capsys):
    folder = trained(tmp_path, "working_size=320", "views.second_look=true")
    assert "it cannot be checked" in capsys.readouterr().out
    assert (result(folder)["second_look"]["first_pass"], read_card(folder).views.second_look) == (None, False)


def test_openwater_n_tunes_one_without_becoming_another_run():
    run = job("experiment=openwater_n")
    assert run.settings.predict_with_second_look
    assert run.id == job("experiment=openwater_n", "predict_with_second_look=false").id
