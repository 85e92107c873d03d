"""Recall within a budget of false alarms per frame, which is what a search team chooses a model by."""

from typing import Any

import numpy as np

from openwater.data.index import Split
from openwater.evaluation.matches import Matches
from openwater.evaluation.thresholds import RecallCurve

BUDGETS = {"R_FA0.1": 0.1, "R_FA1": 1.0}  # a metric's name → false alarms per frame
RATES = 10 ** np.linspace(-2, 1, 61)  # of false alarms per frame, at which a curve is drawn


def recall_at_rates(split: Split, matches: Matches, rates: np.ndarray) -> np.ndarray:
    """(1 + classes, rates). NaN where there is no object to find.

    The first row counts the objects and the false alarms of every class, under one threshold. In the others a
    class has the whole budget to itself.
    """
    counts = split.class_counts().tolist()
    groups = [(np.ones(len(matches.labels), bool), sum(counts))]
    groups += [(matches.labels == label, count) for label, count in enumerate(counts)]
    curves = (
        RecallCurve.of(matches.outcomes[own], matches.scores[own], objects, len(split.frames))
        for own, objects in groups
    )
    return np.array([curve.recall_within(rates) for curve in curves])


def with_budget_recalls(metrics: dict[str, Any], split: Split, matches: Matches) -> dict[str, Any]:
    """The metrics with a recall for each of BUDGETS, overall and under "per_class"."""
    overall, *by_class = (
        {name: None if np.isnan(recall) else float(recall) for name, recall in zip(BUDGETS, row, strict=True)}
        for row in recall_at_rates(split, matches, np.array([*BUDGETS.values()]))
    )
    per_class = {
        name: metrics["per_class"][name] | own for name, own in zip(split.classes, by_class, strict=True)
    }
    return metrics | overall | {"per_class": per_class}
