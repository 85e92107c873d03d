"""Sampling and the two-stage loss, against plain loops."""

from collections import Counter

import pytest
import torch
from models.plain_assignment import (
    CHANNELS,
    GRIDS,
    SPARED,
    STRIDES,
    K,
    assert_same_losses,
    cross_entropy,
    inside,
    per_image,
    plain_anchors,
    plain_max_iou,
    positives,
)
from support import disturbed
from torchvision.models.detection._utils import BoxCoder
from torchvision.ops import box_iou, nms

from openwater import parts
from openwater.models.heads.rcnn import ProposalOutputs, pool_regions


@pytest.mark.parametrize(
    ("available", "ratio", "drawn"),
    [
        ((300, 600), None, (128, 128)),
        ((9, 600), None, (9, 247)),
        ((9, 600), 5, (9, 45)),
        ((0, 600), 5, (0, 5)),
    ],
)
def test_sampling_at_random(available, ratio, drawn):
    kinds = torch.tensor([1] * available[0] + [0] * available[1] + [-1] * 50)
    sampler = parts.Sampler(256, 0.5, ratio)
    first, second = sampler(kinds == 1, kinds == 0), sampler(kinds == 1, kinds == 0)
    assert [kinds[own.unique()].tolist() for own in first] == [[1] * drawn[0], [0] * drawn[1]]
    assert set(first[1].tolist()) != set(second[1].tolist())


def test_balanced_sampling_favours_rare_objects_and_hard_background():
    overlaps = torch.tensor([0.9] * 225 + [0.01] * 900 + [0.2] * 100 + [0.45] * 40)
    owners = torch.tensor([3] * 200 + [5] * 20 + [8] * 5 + [0] * 1040)
    sampler = parts.BalancedSampler(count=120, positive_share=0.125)
    objects, background = sampler.regions(overlaps >= 0.5, overlaps < 0.5, owners, overlaps)
    assert Counter(owners[objects].tolist()) == {3: 5, 5: 5, 8: 5}
    assert overlaps[background].unique(return_counts=True)[1].tolist() == [35, 35, 35]

    sampler.count = 400  # more than the hardest range can supply
    objects, background = sampler.regions(overlaps >= 0.5, overlaps < 0.5, owners, overlaps)
    assert (len(objects.unique()), len(background.unique())) == (50, 350)
    assert overlaps[background].unique(return_counts=True)[1].tolist() == [210, 100, 40]


def plain_proposals(anchors, deltas, objectness, count):
    boxes = BoxCoder((1, 1, 1, 1)).decode_single(deltas, anchors).detach()
    boxes, found = boxes.clamp(min=0).minimum(torch.tensor([160, 144, 160, 144])), []
    for grid in GRIDS:
        own = (STRIDES[:, 0].repeat_interleave(3) == grid.stride).nonzero()[:, 0]
        own = own[objectness[own].argsort(descending=True)[: 2 * count]]
        found += own[nms(boxes[own], objectness[own], 0.7)].tolist()
    return boxes[sorted(found, key=lambda anchor: -objectness[anchor])[:count]]


@pytest.mark.parametrize("delta_loss", [None, parts.BalancedL1Loss()], ids=["l1", "balanced"])
def test_rcnns_loss_when_every_example_is_drawn(targets, delta_loss):
    everything = parts.Sampler(10**6, 0.5)
    samplers = {"anchor_sampler": everything, "region_sampler": everything}
    head = disturbed(parts.RCNNHead(CHANNELS, K, proposals=80, delta_loss=delta_loss, **samplers))
    anchors, maps = plain_anchors(8, 1), [torch.randn(2, 8, *grid[1:], requires_grad=True) for grid in GRIDS]
    deltas = (0.1 * torch.randn(2, len(anchors), 4)).requires_grad_()
    objectness = torch.randn(2, len(anchors), requires_grad=True)

    owners = per_image(plain_max_iou, targets, anchors, positive=0.7, background=0.3, least=0.3)
    image, anchor, truth, _ = positives(owners, targets)
    errors = deltas[image, anchor] - BoxCoder((1, 1, 1, 1)).encode_single(truth, anchors[anchor])
    entropy = cross_entropy(objectness.sigmoid(), (owners >= 0).float())[owners != SPARED]
    expected = {"proposal_box": errors.abs().sum() / len(entropy), "objectness": entropy.mean()}

    box_loss, entropies, spared = 0, [], 0
    for image, (boxes, labels) in enumerate(zip(*targets[:2], strict=True)):
        objects = boxes[labels >= 0]
        regions = torch.cat([objects, plain_proposals(anchors, deltas[image], objectness[image], 80)])
        pooled = pool_regions([x[[image]] for x in maps], GRIDS, [regions])
        for region, logits, changes in zip(regions[:, None], *head.second_stage(pooled), strict=True):
            overlap, nearest = box_iou(region, objects)[0].max(0)
            if overlap >= 0.5:
                label = labels[labels >= 0][nearest]
                wanted = BoxCoder((10, 10, 5, 5)).encode_single(objects[nearest, None], region)[0]
                box_loss += (delta_loss or abs)(changes[label] - wanted).sum()
                entropies.append(-logits.softmax(0)[label].log())
            elif any(inside((region[:, :2] + region[:, 2:]) / 2, box) for box in boxes[labels < 0]):
                spared += 1
            else:
                entropies.append(-logits.softmax(0)[K].log())
    assert spared
    expected |= {"box": box_loss / len(entropies), "class": torch.stack(entropies).mean()}
    found = head.loss(ProposalOutputs(deltas, objectness, maps, GRIDS), targets)
    assert_same_losses(found, expected, [deltas, objectness, maps[0], head.second_stage.delta_weight])
