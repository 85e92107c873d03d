"""The head's sparse, static loss against a plain one that follows the equations object by object."""

import math

import numpy as np
import pytest
import torch
from support import random_batch
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision.ops import batched_nms, complete_box_iou_loss

from openwater.boxes import Targets
from openwater.data.batches import collate
from openwater.data.samples import IGNORE, Sample
from openwater.models.heads.nms import suppress
from openwater.models.heads.yolo import YoloOutputs
from openwater.models.losses.anchors import Grid
from openwater.parts import TaskAlignedAssigner, YoloHead


def head(min_side=0):
    return YoloHead({2: 8, 3: 8, 4: 8}, 5, assigner=TaskAlignedAssigner(min_side=min_side))


def random_outputs(batch, rows=64, columns=96):
    grids = [Grid(stride, rows // stride, columns // stride) for stride in (4, 8, 16)]
    anchors = sum(grid.rows * grid.columns for grid in grids)
    sides = 2 * torch.randn(batch, anchors, 4, 16) - 0.7 * torch.arange(16)
    return YoloOutputs(sides.requires_grad_(), (torch.randn(batch, anchors, 5) - 2).requires_grad_(), grids)


def plain_loss(outputs, targets, min_side):
    cells = [
        (j, i, grid.stride) for grid in outputs.grids for i in range(grid.rows) for j in range(grid.columns)
    ]
    stride = torch.tensor([cell[2] for cell in cells])[:, None]
    points = (torch.tensor([cell[:2] for cell in cells]) + 0.5) * stride

    def inside(box):
        return ((points > box[:2]) & (points < box[2:])).all(1)

    box_loss = class_loss = dfl_loss = total = 0
    for sides, logits, boxes, labels in zip(
        outputs.sides, outputs.classes, targets.boxes, targets.labels, strict=True
    ):
        distances = sides.softmax(-1) @ torch.arange(16.0) * stride
        predicted = torch.cat([points - distances[:, :2], points + distances[:, 2:]], 1)
        claims = {}
        for n in (labels >= 0).nonzero().flatten().tolist():
            centre, half = (
                (boxes[n, :2] + boxes[n, 2:]) / 2,
                (boxes[n, 2:] - boxes[n, :2]).clamp(min=min_side) / 2,
            )
            candidates = inside(torch.cat([centre - half, centre + half])).nonzero().flatten().tolist()
            u = (1 - complete_box_iou_loss(predicted, boxes[n].expand_as(predicted))).clamp(min=0).tolist()
            t = {a: logits[a, labels[n]].sigmoid().item() ** 0.5 * u[a] ** 6 for a in candidates}
            for a in sorted(t, key=t.get, reverse=True)[:10]:
                if a not in claims or u[a] > claims[a][1]:
                    claims[a] = (n, u[a], t[a])

        wanted, counted = torch.zeros_like(logits), torch.ones(len(points), 1)
        for region in boxes[labels < 0]:
            counted[inside(region)] = 0
        for a, (n, _, t) in claims.items():
            own = [claim for claim in claims.values() if claim[0] == n]
            q = t * max(claim[1] for claim in own) / (max(claim[2] for claim in own) + 1e-9)
            wanted[a, labels[n]], counted[a] = q, 1
            total += q
            box_loss += q * complete_box_iou_loss(predicted[a], boxes[n])
            true = (torch.cat([points[a] - boxes[n, :2], boxes[n, 2:] - points[a]]) / stride[a]).clamp(
                0, 14.99
            )
            for side, y in zip(sides[a], true.tolist(), strict=True):
                low = math.floor(y)
                below, above = (F.cross_entropy(side, torch.tensor(bin)) for bin in (low, low + 1))
                dfl_loss += q * ((low + 1 - y) * below + (y - low) * above) / 4
        class_loss += F.binary_cross_entropy_with_logits(logits, wanted, counted, reduction="sum")
    total = max(total, 1)
    return {"box": 7.5 * box_loss / total, "class": 0.5 * class_loss / total, "dfl": 1.5 * dfl_loss / total}


def crowded_targets(seed):
    """Tiny, huge, overlapping and ignored boxes, edges that lie on anchor points, and an empty image."""
    random = np.random.default_rng(seed)
    samples = []
    for count in (20, 0, 5):
        corners = random.uniform(0, [80, 50], (count, 2))
        boxes = np.hstack([corners, corners + np.exp(random.uniform(0.5, 4.3, (count, 2)))]).clip(
            0, [96, 64] * 2
        )
        boxes[::3] = np.ceil(boxes[::3])
        samples.append(Sample(np.zeros((1, 1, 3), np.uint8), boxes, random.integers(IGNORE, 5, count)))
    return collate(samples).targets


@pytest.mark.parametrize("min_side", [0, 16])
@pytest.mark.parametrize("seed", range(3))
def test_loss_and_gradients_follow_the_equations(seed, min_side):
    torch.manual_seed(seed)
    outputs, targets = random_outputs(3), crowded_targets(seed)
    # The least footprint that the contract allows, so that a buffer that is too short shows.
    longer_sides = (targets.boxes[..., 2:] - targets.boxes[..., :2]).amax(-1)[targets.labels >= 0]
    targets = targets._replace(footprint=math.ceil(longer_sides.square().sum()))
    actual, expected = head(min_side).loss(outputs, targets), plain_loss(outputs, targets, min_side)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)
    gradients = [torch.autograd.grad(sum(losses.values()), outputs[:2]) for losses in (actual, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)


def test_an_object_between_anchor_points_has_positives_only_when_widened():
    targets = Targets(torch.tensor([[[10.5, 10.5, 11.5, 11.5]]]), torch.tensor([[0]]), 1)
    outputs = random_outputs(1)
    boxes, _ = head().decode(outputs)
    counts = [
        head(side).assigner(boxes, outputs.classes, outputs.grids, targets).is_positive.sum()
        for side in (0, 16)
    ]
    assert counts == [0, 10]


def test_a_batch_without_objects_teaches_only_background():
    outputs = random_outputs(2)
    losses = head().loss(outputs, random_batch(objects=0).targets)
    assert losses["box"] == losses["dfl"] == 0
    torch.testing.assert_close(losses["class"], 0.5 * -F.logsigmoid(-outputs.classes).sum())
    assert all(
        gradient.isfinite().all() for gradient in torch.autograd.grad(sum(losses.values()), outputs[:2])
    )


def test_memory_does_not_grow_as_objects_times_anchors():
    class Largest(TorchDispatchMode):
        elements = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            self.elements = max(self.elements, result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    outputs = random_outputs(1, 640, 640)
    corners = np.random.default_rng(0).uniform(0, 620, (500, 2))
    crowd = Sample(np.zeros((1, 1, 3), np.uint8), np.hstack([corners, corners + 12]), np.zeros(500, int))
    boxes, _ = head().decode(outputs)
    with Largest() as largest:
        assigned = head().assigner(boxes, outputs.classes, outputs.grids, collate([crowd]).targets)
    assert assigned.is_positive.any(2).sum() > 490
    assert largest.elements < 500 * boxes.shape[1] / 20


def test_bf16_outputs_decode_to_exact_positions():
    sides = torch.full((1, 400, 4, 16), -1e4)
    sides[..., 3] = 0
    boxes, _ = head().decode(
        YoloOutputs(sides.bfloat16(), torch.zeros(1, 400, 5).bfloat16(), [Grid(4, 1, 400)])
    )
    assert boxes[0, -1].tolist() == [1586, -10, 1610, 14]


@pytest.mark.parametrize("limit", [3, 40, 5000])
def test_suppression_equals_plain_nms(limit):
    corners = torch.rand(1500, 2) * 12
    boxes, scores = torch.cat([corners, corners + 20], 1), torch.rand(1500, 2)
    anchors, labels = (scores > 0.2).nonzero().T
    kept = batched_nms(boxes[anchors], scores[anchors, labels], labels, 0.5)[:limit]
    expected = boxes[anchors[kept]], scores[anchors, labels][kept], labels[kept]
    torch.testing.assert_close(tuple(suppress(boxes, scores, 0.2, limit, 0.5)), expected)
