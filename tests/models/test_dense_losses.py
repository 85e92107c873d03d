"""The losses of the one-stage comparison detectors, against their equations."""

import math

import torch
from models.plain_assignment import (
    BACKGROUND,
    CHANNELS,
    GRIDS,
    POINTS,
    SPARED,
    STRIDES,
    K,
    assert_same_losses,
    cross_entropy,
    per_image,
    plain_anchors,
    plain_atss,
    plain_max_iou,
    positives,
    predicted_boxes,
    spare_ignored,
)
from torch.nn import functional as F
from torchvision.models.detection._utils import BoxCoder
from torchvision.ops import box_iou, generalized_box_iou_loss

from openwater import parts
from openwater.models.detector import begin_epoch
from openwater.models.heads.retina import RetinaOutputs
from openwater.models.heads.tood import ToodOutputs
from openwater.models.heads.varifocal import VarifocalOutputs


def test_generalised_iou():
    a, b = predicted_boxes()[0, :50], predicted_boxes()[0, 5:55]
    torch.testing.assert_close(parts.GIoULoss()(a, b), generalized_box_iou_loss(a, b))


def test_balanced_l1_has_the_papers_slope_and_no_step():
    x = torch.linspace(0, 2, 2001, dtype=torch.float64, requires_grad=True)
    loss = parts.BalancedL1Loss()(-x)
    slope = torch.where(x < 1, 0.5 * ((math.e**3 - 1) * x + 1).log(), 1.5)
    torch.testing.assert_close(torch.autograd.grad(loss.sum(), x)[0], slope)
    torch.testing.assert_close(loss, F.pad(torch.cumulative_trapezoid(slope, x), (1, 0)), rtol=0, atol=1e-5)


def plain_harmonised(losses, gradients, counts, momentum):
    total, used = 0, 0
    for number in range(len(counts)):
        members = (gradients * len(counts)).floor().clamp(max=len(counts) - 1) == number
        if members.any():
            counts[number] = momentum * counts[number] + (1 - momentum) * int(members.sum())
            total, used = total + losses[members].sum() / counts[number], used + 1
    return total / max(used, 1)


def test_ghm(targets):
    head, anchors = parts.RetinaHead(CHANNELS, K), plain_anchors(4, 3)
    owners = per_image(plain_max_iou, targets, anchors, positive=0.5, background=0.4, least=0)
    image, anchor, boxes, labels = positives(owners, targets)
    truth, strides = torch.zeros(2, len(anchors), K), STRIDES[:, 0].repeat_interleave(9)
    truth[image, anchor, labels] = 1
    box_counts, class_counts = [0.0] * 10, [0.0] * 30
    for _ in range(2):  # the second batch meets the counts of the first
        deltas, logits = (torch.randn(2, len(anchors), n, requires_grad=True) for n in (4, K))
        errors = 0.1 * deltas[image, anchor] - BoxCoder((1, 1, 1, 1)).encode_single(boxes, anchors[anchor])
        expected = {"box": 0, "class": 0}
        for grid in GRIDS:
            d = errors[strides[anchor] == grid.stride]
            length = (d**2 + 0.02**2).sqrt()
            expected["box"] += 10 * plain_harmonised(length - 0.02, d.abs() / length, box_counts, 0.7)
            p, q = (x[(owners != SPARED) & (strides == grid.stride)] for x in (logits.sigmoid(), truth))
            expected["class"] += plain_harmonised(cross_entropy(p, q), (p - q).abs(), class_counts, 0.75)
        found = head.loss(RetinaOutputs(0.1 * deltas, logits, GRIDS), targets)
        assert_same_losses(found, expected, [deltas, logits])
    head.eval().loss(RetinaOutputs(deltas, logits, GRIDS), targets)
    torch.testing.assert_close(head.class_loss.counts, torch.tensor(class_counts))


def test_toods_loss_before_and_after_the_fourth_epoch(targets):
    head, boxes = parts.ToodHead(CHANNELS, K), predicted_boxes()
    p = (0.02 + 0.9 * torch.rand(2, len(POINTS), K)).requires_grad_()
    outputs = ToodOutputs(boxes, p.log(), GRIDS)

    begin_epoch(head, 3, 12)
    owners = per_image(plain_atss, targets)
    image, anchor, truth, labels = positives(owners, targets)
    focal = 0.75 * p**2 * -(1 - p).log()
    focal[image, anchor, labels] = (0.25 * (1 - p) ** 2 * -p.log())[image, anchor, labels]
    (left, top), (right, bottom) = (POINTS[anchor] - truth[:, :2]).T, (truth[:, 2:] - POINTS[anchor]).T
    weights = (left.minimum(right) / left.maximum(right) * top.minimum(bottom) / top.maximum(bottom)).sqrt()
    expected = {
        "box": 2 * (weights * generalized_box_iou_loss(boxes[image, anchor], truth)).sum() / weights.sum(),
        "class": focal[owners != SPARED].sum() / len(anchor),
    }
    assert_same_losses(head.loss(outputs, targets), expected, [boxes, p])

    begin_epoch(head, 4, 12)
    assigned = parts.PlainIoUAssigner(13, 1, 6)(boxes, p.logit(), GRIDS, targets)  # has a test of its own
    owners, t, box_loss = torch.full_like(owners, BACKGROUND), torch.zeros_like(p), 0
    for image, number, rank in assigned.is_positive.nonzero():
        anchor, quality = assigned.anchors[image, number, rank], assigned.quality[image, number, rank]
        owners[image, anchor], t[image, anchor, targets.labels[image, number]] = number, quality
        box_loss += quality * generalized_box_iou_loss(boxes[image, anchor], targets.boxes[image, number])
    for image, own in enumerate(owners):
        spare_ignored(own, POINTS, targets.boxes[image], targets.labels[image])
    focal = (t - p).abs() ** 2 * cross_entropy(p, t)
    expected = {"box": 2 * box_loss / t.sum(), "class": focal[owners != SPARED].sum() / t.sum()}
    assert_same_losses(head.loss(outputs, targets), expected, [boxes, p])


def test_varifocalnets_loss(targets):
    initial, refined = predicted_boxes(), predicted_boxes()
    logits, owners = torch.randn(2, len(POINTS), K, requires_grad=True), per_image(plain_atss, targets)
    image, anchor, truth, labels = positives(owners, targets)
    expected, p = {}, logits.sigmoid()
    for name, gain, boxes in (("initial_box", 1.5, initial), ("box", 2, refined)):
        q = box_iou(boxes[image, anchor], truth).diag().detach()
        expected[name] = gain * (q * generalized_box_iou_loss(boxes[image, anchor], truth)).sum() / q.sum()
    focal = -0.75 * p**2 * (1 - p).log()
    focal[image, anchor, labels] = q * cross_entropy(p[image, anchor, labels], q)
    expected["class"] = focal[owners != SPARED].sum() / len(anchor)
    found = parts.VarifocalHead(CHANNELS, K).loss(VarifocalOutputs(refined, logits, initial, GRIDS), targets)
    assert_same_losses(found, expected, [initial, refined, logits])
