"""YOLOv10's head (Wang et al., 2024; arXiv 2405.14458), which needs no suppression."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor, nn

from openwater.boxes import Detections, Targets
from openwater.models.contract import Channels, Head, Pyramid
from openwater.models.heads.yolo import YoloHead, YoloOutputs
from openwater.models.losses.anchors import Grid


class DualOutputs(NamedTuple):
    one_to_many: YoloOutputs
    one_to_one: YoloOutputs


class DualYoloHead(Head):
    """Two `YoloHead`s of the same `options`. One trains the body, and the other detects."""

    def __init__(
        self,
        in_channels: Channels,
        num_classes: int,
        class_width: int | None = None,
        *,
        nms_iou: float = 1.0,
        **options: Any,
    ) -> None:
        super().__init__()
        self.one_to_many = YoloHead(in_channels, num_classes, class_width, nms_iou=nms_iou, **options)
        self.one_to_one = copy.deepcopy(self.one_to_many)
        self.one_to_one.assigner = replace(self.one_to_many.assigner, top_k=1)

    def forward(self, features: Pyramid) -> DualOutputs:
        # Outside training the gradient stays, for heat maps.
        cut_off = {level: x.detach() for level, x in features.items()} if self.training else features
        return DualOutputs(self.one_to_many(features), self.one_to_one(cut_off))

    def fused(self) -> nn.Module:
        return self.one_to_one

    def decode(self, outputs: DualOutputs) -> tuple[Tensor, Tensor]:
        return self.one_to_one.decode(outputs.one_to_one)

    def select(self, boxes: Tensor, scores: Tensor, min_score: float, limit: int) -> list[Detections]:
        return self.one_to_one.select(boxes, scores, min_score, limit)

    def class_parameters(self) -> list[nn.Parameter]:
        return self.one_to_many.class_parameters() + self.one_to_one.class_parameters()

    def check_losses(self) -> None:
        self.one_to_many.check_losses()

    def reaches(self, boxes: Tensor, labels: Tensor, grids: Sequence[Grid]) -> Tensor:
        return self.one_to_many.reaches(boxes, labels, grids)

    def loss(self, outputs: DualOutputs, targets: Targets) -> dict[str, Tensor]:
        many = self.one_to_many.loss(outputs.one_to_many, targets)
        one = self.one_to_one.loss(outputs.one_to_one, targets)
        return {name: many[name] + one[name] for name in many}
