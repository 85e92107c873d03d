"""Anchor boxes and their assigners, against plain loops and torchvision."""

import pytest
import torch
from models.plain_assignment import (
    GRIDS,
    POINTS,
    assert_matches,
    per_image,
    plain_anchors,
    plain_atss,
    plain_max_iou,
)
from torchvision.models.detection._utils import BoxCoder

from openwater import parts
from openwater.boxes import Targets
from openwater.models.losses.anchor_boxes import AnchorShapes, from_deltas, to_deltas


def test_anchor_boxes_and_deltas():
    anchors = AnchorShapes(4, steps=3).boxes(GRIDS, torch.device("cpu"))
    torch.testing.assert_close(anchors, plain_anchors(4, 3), rtol=0, atol=1e-3)
    coder, deltas = BoxCoder((1, 1, 1, 1)), 2 * torch.randn(len(anchors), 4)
    boxes = coder.decode_single(deltas, anchors)
    torch.testing.assert_close(from_deltas(deltas, anchors), boxes, rtol=1e-5, atol=1e-2)
    torch.testing.assert_close(to_deltas(boxes, anchors), coder.encode_single(boxes, anchors))


@pytest.mark.parametrize(("shapes", "limits"), [((4, 3), (0.5, 0.4, 0)), ((8, 1), (0.7, 0.3, 0.3))])
def test_assignment_by_iou(targets, shapes, limits):
    anchors = AnchorShapes(*shapes).boxes(GRIDS, torch.device("cpu"))
    owners = torch.stack(
        [plain_max_iou(anchors, *image, *limits) for image in zip(*targets[:2], strict=True)]
    )
    assert_matches(parts.MaxIoUAssigner(*limits)(AnchorShapes(*shapes), GRIDS, targets), owners, targets)


def test_atss(targets):
    assert_matches(parts.ATSSAssigner()(GRIDS, targets), per_image(plain_atss, targets), targets)


@pytest.mark.parametrize("levels", [1, 2])
def test_atss_gives_a_small_object_its_points_on_few_levels(levels):
    targets = Targets(torch.tensor([[[40.0, 40, 48, 48]]]), torch.tensor([[0]]), 64)
    is_positive = parts.ATSSAssigner()(GRIDS[:levels], targets).is_positive[0]
    assert POINTS[is_positive.nonzero()[:, 0]].tolist() == [[42, 42], [46, 42], [42, 46], [46, 46]]
