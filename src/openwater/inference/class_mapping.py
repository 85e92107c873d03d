"""A model under other class names. Classes merge before suppression, so that an object keeps one box."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from openwater.boxes import Detections, Targets
from openwater.data.classes import ClassMap
from openwater.data.index import NO_CLASS
from openwater.evaluation.thresholds import DEFAULT_THRESHOLD
from openwater.inference.runtimes import TorchRuntime
from openwater.inference.weights import ModelCard, TunedSecondLook
from openwater.models.contract import Head
from openwater.models.detector import Detector


def pool_scores(scores: Tensor, mapped: ClassMap) -> Tensor:
    """The first of the classes that merge takes their best score. The rest, and the dropped, score 0.

    The (B, A, K) shape stays, since a head's post-processing may rely on its number of classes.
    """
    if NO_CLASS not in mapped.targets and len(set(mapped.targets)) == len(mapped.targets):
        return scores
    pooled = torch.zeros_like(scores)
    for target in set(mapped.targets) - {NO_CLASS}:
        members = mapped.members(target)
        pooled[..., members[0]] = scores[..., members].amax(-1)
    return pooled


def relabel(found: Detections, mapped: ClassMap) -> Detections:
    labels = torch.tensor(mapped.targets)[found.labels]
    return Detections(*(values[labels != NO_CLASS] for values in found._replace(labels=labels)))


def mapped_card(card: ModelCard, mapped: ClassMap) -> ModelCard:
    """Merged classes take the lowest of their thresholds, so that whatever was reported still is."""
    if (mapped.names, mapped.targets) == (card.classes, tuple(range(len(card.classes)))):
        return card
    thresholds, table = {}, {}
    second_look = None
    if card.second_look:
        twice = mapped_card(card.looking_twice(card.second_look), mapped)
        second_look = TunedSecondLook(card.second_look.first_pass, twice.thresholds, twice.recall_thresholds)
    for target, name in enumerate(mapped.names):
        if members := [card.classes[index] for index in mapped.members(target)]:
            thresholds[name] = min((card.thresholds or {}).get(one, DEFAULT_THRESHOLD) for one in members)
            table[name] = _merged_row([(card.recall_thresholds or {}).get(one, []) for one in members])
    return replace(
        card,
        classes=mapped.names,
        thresholds=card.thresholds and thresholds,
        recall_thresholds=card.recall_thresholds and table,
        second_look=second_look,
    )


def _merged_row(rows: Sequence[list[float]]) -> list[float]:
    """Thresholds by recall, as far as every class reaches it. The last keeps each class's every hit."""
    merged = [min(step) for step in zip(*rows, strict=False)]
    return [*merged[:-1], min(row[-1] for row in rows)] if merged else []


class MappedHead(Head):
    """Decodes one score for each new class, so that an export's graph holds the map."""

    def __init__(self, head: Head, mapped: ClassMap) -> None:
        super().__init__()
        self.head, self.export_obstacle = head, head.export_obstacle
        self.members = [mapped.members(target) for target in range(len(mapped.names))]

    def forward(self, features: Any) -> Any:
        return self.head(features)

    def decode(self, outputs: Any) -> tuple[Tensor, Tensor]:
        boxes, scores = self.head.decode(outputs)
        return boxes, torch.stack([scores[..., members].amax(2) for members in self.members], 2)

    def select(self, boxes: Tensor, scores: Tensor, min_score: float, limit: int) -> list[Detections]:
        return self.head.select(boxes, scores, min_score, limit)

    def loss(self, outputs: Any, targets: Targets) -> dict[str, Tensor]:
        raise TypeError("A head with mapped classes is for export, and cannot be trained.")


def with_mapped_head(runtime: TorchRuntime, mapped: ClassMap) -> TorchRuntime:
    original = runtime.detector
    detector = Detector(original.backbone, original.neck, MappedHead(original.head, mapped)).eval()
    result = TorchRuntime(detector, mapped_card(runtime.card, mapped), runtime.device)
    result.size_is_given = runtime.size_is_given
    return result
