"""Faster R-CNN's two stages (Ren et al., 2015; arXiv 1506.01497) on a pyramid (arXiv 1612.03144).

The layers and operators are torchvision's. Its assembled detector is not used, since that knows no ignore
regions and fixes the samplers and the box loss. Libra R-CNN is this head with others.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.models.detection.rpn import RPNHead
from torchvision.ops import clip_boxes_to_image, nms, roi_align

from openwater.boxes import Targets, area, iou, sizes
from openwater.errors import OpenwaterError
from openwater.models.contract import Channels, Pyramid
from openwater.models.heads.shared import SharedHead, per_anchor, precision_of
from openwater.models.losses.anchor_boxes import AnchorShapes, from_deltas, to_deltas
from openwater.models.losses.anchors import Grid
from openwater.models.losses.calling import check_shape
from openwater.models.losses.matching import MaxIoUAssigner, ignored_boxes
from openwater.models.losses.sampling import Sampler

POOLED_SIDE = 7
COARSEST_POOLED_STRIDE = 32  # coarser levels only propose
PROPOSAL_NMS_IOU = 0.7
POSITIVE_IOU = 0.5
DELTA_UNITS = (0.1, 0.1, 0.2, 0.2)  # of the second stage's outputs


class ProposalOutputs(NamedTuple):
    deltas: Tensor  # (B, A, 4)
    objectness: Tensor  # (B, A) logits
    maps: list[Tensor]
    grids: list[Grid]


class RegionNetwork(nn.Module):
    """The second stage: pooled regions → logits (N, K + 1), background last, and deltas (N, K, 4)."""

    def __init__(self, width: int, num_classes: int) -> None:
        super().__init__()
        hidden = 4 * width
        self.layers = TwoMLPHead(width * POOLED_SIDE**2, hidden)
        self.classes, self.background = nn.Linear(hidden, num_classes), nn.Linear(hidden, 1)
        self.delta_weight = nn.Parameter(0.001 * torch.randn(num_classes, 4, hidden))
        self.delta_bias = nn.Parameter(torch.zeros(num_classes, 4))
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)
        for layer in (self.classes, self.background):
            nn.init.normal_(layer.weight, std=0.01)

    def forward(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        x = self.layers(pooled)
        deltas = F.linear(x, self.delta_weight.flatten(0, 1), self.delta_bias.flatten())
        logits = torch.cat([self.classes(x), self.background(x)], 1)
        return logits.float(), deltas.unflatten(1, (-1, 4)).float()


class RCNNHead(SharedHead):
    """`forward` is the first stage. The second runs on drawn regions in `loss`, and on all in `decode`."""

    export_obstacle = "a two-stage head suppresses and routes proposals in the middle of its network"

    def __init__(
        self,
        in_channels: Channels,
        num_classes: int,
        class_width: int | None = None,
        *,
        anchor_scale: float = 8.0,
        assigner: MaxIoUAssigner | None = None,
        anchor_sampler: Sampler | None = None,
        proposals: int = 1000,
        region_sampler: Sampler | None = None,
        delta_loss: nn.Module | None = None,
        nms_iou: float = 0.5,
    ) -> None:
        super().__init__(in_channels, nms_iou)
        self.num_classes, self.proposals, self.shapes = num_classes, proposals, AnchorShapes(anchor_scale)
        self.assigner = assigner or MaxIoUAssigner(0.7, 0.3, 0.3)
        self.anchor_sampler = anchor_sampler or Sampler(256, 0.5)
        self.region_sampler = region_sampler or Sampler()
        self.delta_loss = delta_loss or torch.abs
        self.proposer = RPNHead(self.width, self.shapes.per_point)
        self.second_stage = RegionNetwork(self.width, num_classes)

    def forward(self, features: Pyramid) -> ProposalOutputs:
        maps, grids = self.adapt(features)
        objectness, deltas = self.proposer(maps)
        return ProposalOutputs(per_anchor(deltas, 4), per_anchor(objectness, 1)[..., 0], maps, grids)

    def decode(self, outputs: ProposalOutputs) -> tuple[Tensor, Tensor]:
        """Each proposal gives a box per class, which scores in that class alone."""
        if outputs.deltas.is_cuda and torch.cuda.is_current_stream_capturing():
            raise OpenwaterError("A two-stage head cannot be captured. Leave out cuda_graph=true.")
        found = self.propose(outputs, self.proposals)
        places = min(self.proposals, outputs.deltas.shape[1])
        regions = torch.stack([F.pad(boxes, (0, 0, 0, places - len(boxes))) for boxes in found])
        logits, deltas = (
            values.unflatten(0, regions.shape[:2]) for values in self._second_stage(outputs, list(regions))
        )
        boxes = from_deltas(deltas * deltas.new_tensor(DELTA_UNITS), regions[:, :, None])
        scores = logits.softmax(2)[..., :-1] * (area(regions) > 0)[..., None]
        return boxes.flatten(1, 2), scores.diag_embed().flatten(1, 2)

    def class_parameters(self) -> list[nn.Parameter]:
        stage = self.second_stage
        return [*stage.classes.parameters(), stage.delta_weight, stage.delta_bias]

    def reaches(self, boxes: Tensor, labels: Tensor, grids: Sequence[Grid]) -> Tensor:
        return self.assigner.reaches(self.shapes, grids, boxes)

    def loss(self, outputs: ProposalOutputs, targets: Targets) -> dict[str, Tensor]:
        return self._proposal_loss(outputs, targets) | self._region_loss(outputs, targets)

    @torch.no_grad()
    def propose(self, outputs: ProposalOutputs, per_level: int) -> list[Tensor]:
        """Each image's best boxes, after suppression among the `per_level` best anchors of each level."""
        grids, finest = outputs.grids, outputs.grids[0]
        boxes = from_deltas(outputs.deltas.float(), self.shapes.boxes(grids, outputs.deltas.device))
        boxes = clip_boxes_to_image(boxes, (finest.rows * finest.stride, finest.columns * finest.stride))
        counts = [grid.rows * grid.columns * self.shapes.per_point for grid in grids]
        everything = torch.arange(boxes.shape[1], device=boxes.device)
        proposals = []
        for own, scores in zip(boxes, outputs.objectness.float(), strict=True):
            survivors = []
            for anchors in everything.split(counts):
                best = anchors[scores[anchors].topk(min(per_level, len(anchors))).indices]
                best = best[(sizes(own[best]) > 0).all(1)]
                survivors.append(best[nms(own[best], scores[best], PROPOSAL_NMS_IOU)])
            kept = torch.cat(survivors)
            proposals.append(own[kept[scores[kept].argsort(descending=True, stable=True)[: self.proposals]]])
        return proposals

    def _second_stage(self, outputs: ProposalOutputs, regions: list[Tensor]) -> tuple[Tensor, Tensor]:
        pooled = pool_regions(outputs.maps, outputs.grids, regions)
        with precision_of(outputs.objectness):
            return self.second_stage(pooled)

    def _proposal_loss(self, outputs: ProposalOutputs, targets: Targets) -> dict[str, Tensor]:
        matches = self.assigner(self.shapes, outputs.grids, targets)
        is_drawn = torch.zeros_like(matches.is_positive)
        for image, is_positive in enumerate(matches.is_positive):
            drawn = self.anchor_sampler(is_positive, matches.is_counted[image] & ~is_positive)
            is_drawn[image, torch.cat(drawn)] = True
        total, is_object = is_drawn.sum().clamp(min=1), is_drawn & matches.is_positive

        anchors = self.shapes.boxes(outputs.grids, is_drawn.device).expand_as(matches.boxes)
        errors = outputs.deltas[is_object].float() - to_deltas(matches.boxes[is_object], anchors[is_object])
        entropy = F.binary_cross_entropy_with_logits(
            outputs.objectness[is_drawn].float(), is_object[is_drawn].float(), reduction="sum"
        )
        return {"proposal_box": errors.abs().sum() / total, "objectness": entropy / total}

    def _region_loss(self, outputs: ProposalOutputs, targets: Targets) -> dict[str, Tensor]:
        proposals = self.propose(outputs, 2 * self.proposals)
        drawn = map(self._draw_regions, proposals, targets.boxes, targets.labels)
        regions, truths, classes = zip(*drawn, strict=True)
        logits, deltas = self._second_stage(outputs, list(regions))

        labels = torch.cat(classes)
        total, is_object = max(len(labels), 1), labels < self.num_classes
        wanted = to_deltas(torch.cat(truths)[is_object], torch.cat(regions)[is_object])
        errors = deltas[is_object, labels[is_object]] - wanted / wanted.new_tensor(DELTA_UNITS)
        box_losses = check_shape(self.delta_loss(errors), errors.shape, "delta_loss", "error")
        return {
            "box": box_losses.sum() / total,
            "class": F.cross_entropy(logits, labels, reduction="sum") / total,
        }

    def _draw_regions(
        self, proposals: Tensor, boxes: Tensor, labels: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One image's regions to learn from, with the box and the class of each. Objects are regions too."""
        is_object = (labels >= 0) & (area(boxes) > 0)
        regions = torch.cat([boxes[is_object], proposals])
        overlaps, owners = (iou(regions[:, None], boxes) * is_object).max(1)
        is_positive = overlaps >= POSITIVE_IOU
        is_background = ~is_positive & ~ignored_boxes(regions, boxes, labels)
        drawn = torch.cat(self.region_sampler.regions(is_positive, is_background, owners, overlaps))
        classes = labels[owners].where(is_positive, self.num_classes)
        return regions[drawn], boxes[owners[drawn]], classes[drawn]


def pool_regions(maps: list[Tensor], grids: list[Grid], regions: list[Tensor]) -> Tensor:
    """(N, C, 7, 7) in fp32. A region w×h is read from the level nearest to ⌊4 + log₂(√(wh)/224)⌋."""
    numbered = torch.cat([F.pad(boxes, (1, 0), value=image) for image, boxes in enumerate(regions)])
    ideal_stride = 16 * area(numbered[:, 1:]).sqrt() / 224
    choice = torch.zeros_like(ideal_stride, dtype=torch.long)
    for grid in grids[1:]:
        choice += (grid.stride <= ideal_stride) & (grid.stride <= COARSEST_POOLED_STRIDE)
    pooled = numbered.new_zeros(len(numbered), maps[0].shape[1], POOLED_SIDE, POOLED_SIDE)
    for position in choice.unique().tolist():
        own, scale = choice == position, 1 / grids[position].stride
        pooled[own] = roi_align(maps[position].float(), numbered[own], POOLED_SIDE, scale, aligned=True)
    return pooled
