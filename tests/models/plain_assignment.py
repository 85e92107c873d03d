"""Anchors and assignment as plain loops, for the comparison detectors' tests."""

import math

import torch
from torchvision.ops import box_iou

from openwater.models.losses.anchors import Grid

GRIDS = [Grid(4, 36, 40), Grid(8, 18, 20), Grid(64, 3, 3)]  # wider than any assigner's window, and narrower
CHANNELS = {2: 8, 3: 8, 6: 8}
CELLS = [
    ((column + 0.5) * grid.stride, (row + 0.5) * grid.stride, grid.stride)
    for grid in GRIDS
    for row in range(grid.rows)
    for column in range(grid.columns)
]
POINTS, STRIDES = torch.tensor(CELLS).split([2, 1], 1)
BACKGROUND, SPARED = -1, -2
K = 3


def inside(points, box):
    return (
        (points[:, 0] > box[0]) & (points[:, 0] < box[2]) & (points[:, 1] > box[1]) & (points[:, 1] < box[3])
    )


def spare_ignored(owners, points, boxes, labels):
    for region in boxes[labels < 0]:
        owners[inside(points, region) & (owners < 0)] = SPARED
    return owners


def plain_anchors(scale, steps):
    return torch.tensor(
        [
            [x - w / 2, y - w * ratio / 2, x + w / 2, y + w * ratio / 2]
            for x, y, stride in CELLS
            for ratio in (0.5, 1, 2)
            for w in (stride * scale * 2 ** (step / steps) / math.sqrt(ratio) for step in range(steps))
        ]
    )


def plain_max_iou(anchors, boxes, labels, positive, background, least):
    overlaps = box_iou(boxes, anchors)
    owners, held = torch.where(overlaps.amax(0) < background, BACKGROUND, SPARED), torch.zeros(len(anchors))
    for number, own in enumerate(overlaps):
        if labels[number] >= 0:
            wanted = (own >= positive) | (torch.isclose(own, own.max(), rtol=1e-4) & (own >= least))
            owners[wanted & (own > held)] = number
            held = torch.maximum(held, own * wanted)
    return spare_ignored(owners, (anchors[:, :2] + anchors[:, 2:]) / 2, boxes, labels)


def plain_atss(boxes, labels):
    anchors = torch.cat([POINTS - 4 * STRIDES, POINTS + 4 * STRIDES], 1)
    owners, held = torch.full((len(POINTS),), BACKGROUND), torch.zeros(len(POINTS))
    for number in (labels >= 0).nonzero()[:, 0]:
        box = boxes[number]
        by_distance = (POINTS - (box[:2] + box[2:]) / 2).norm(dim=1).argsort()
        candidates = torch.cat([by_distance[STRIDES[by_distance, 0] == grid.stride][:9] for grid in GRIDS])
        overlaps = box_iou(box[None], anchors[candidates])[0]
        threshold = min(overlaps.mean() + overlaps.std(), overlaps.max() - 1e-6)
        for anchor, overlap in zip(candidates, overlaps, strict=True):
            is_good = overlap >= threshold and inside(POINTS[anchor, None], box)
            if is_good and overlap > held[anchor]:
                owners[anchor], held[anchor] = number, overlap
    return spare_ignored(owners, POINTS, boxes, labels)


def per_image(assign, targets, *before, **settings):
    return torch.stack([assign(*before, *image, **settings) for image in zip(*targets[:2], strict=True)])


def positives(owners, targets):
    """The image, anchor, box and class of each."""
    image, anchor = (owners >= 0).nonzero(as_tuple=True)
    return (
        image,
        anchor,
        targets.boxes[image, owners[image, anchor]],
        targets.labels[image, owners[image, anchor]],
    )


def assert_matches(matches, owners, targets):
    image, anchor, boxes, labels = positives(owners, targets)
    assert len(image) > 10
    assert (owners == SPARED).any()
    assert torch.equal(matches.is_positive, owners >= 0)
    assert torch.equal(matches.is_counted, owners != SPARED)
    assert torch.equal(matches.boxes[image, anchor], boxes)
    assert torch.equal(matches.labels[image, anchor], labels)


def assert_same_losses(found, expected, inputs):
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-6)
    gradients = [
        torch.autograd.grad(sum(own.values()), inputs, retain_graph=True) for own in (found, expected)
    ]
    torch.testing.assert_close(*gradients, rtol=2e-3, atol=1e-5)


def predicted_boxes():
    distances = 2 + 20 * torch.rand(2, len(POINTS), 4)
    return torch.cat([POINTS - distances[..., :2], POINTS + distances[..., 2:]], 2).requires_grad_()


def cross_entropy(p, q):
    return -(q * p.log() + (1 - q) * (1 - p).log())
