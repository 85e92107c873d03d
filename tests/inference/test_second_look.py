"""Looking twice, with a detector whose right answers are known: it boxes each patch of bright pixels."""

import cv2
import numpy as np
import pytest
import torch

from openwater.boxes import Detections, iou
from openwater.inference.second_look import GRIDS, WINDOW, look_twice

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
    expected = ((widths / 24).clamp(max=0.9) + (widths / 12).clamp(max=0.9)) / 2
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
