"""Every figure of a set of detections, in the shape that `result.json` stores."""

from collections.abc import Sequence
from typing import Any

from openwater.boxes import Detections
from openwater.data.index import Split
from openwater.evaluation.false_alarms import with_budget_recalls
from openwater.evaluation.matches import match_split

MIN_SCORE = 0.001
PAPER_DETECTIONS = 300


def detections_to_keep(cap: int) -> int:
    """Enough per image for the papers' metrics and for COCO's at `cap`."""
    return max(PAPER_DETECTIONS, cap)


def score(
    split: Split, detections: Sequence[Detections], cap: int, edges: Sequence[float] = ()
) -> dict[str, Any]:
    """What each validation measures. `detections` are those of each frame, in its pixels and best first."""
    # torchmetrics takes seconds to import, and predicting and reporting do without it.
    from openwater.evaluation.coco import coco_metrics
    from openwater.evaluation.paper import PaperMetrics

    metric = PaperMetrics(split.classes)
    for found, frame in zip(detections, split.frames, strict=True):
        metric.update(Detections(*(values[: detections_to_keep(cap)] for values in found)), frame)
    paper = metric.compute()
    metrics = coco_metrics(split, detections, cap, edges)
    for name, figures in metrics["per_class"].items():
        figures |= {key: paper["per_class"].get(name, {}).get(key) for key in ("P", "R")}
    return metrics | {"paper": paper, "detection_cap": cap}


def score_in_full(
    split: Split, detections: Sequence[Detections], cap: int, edges: Sequence[float]
) -> dict[str, Any]:
    """For a result: with AP in the size bins between `edges`, and recall within budgets of false alarms."""
    metrics = score(split, detections, cap, edges) | {"size_bins": list(edges)}
    return with_budget_recalls(metrics, split, match_split(split, detections, detections_to_keep(cap)))
