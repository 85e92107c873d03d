"""Storing with a model what validation says about its scores."""

from collections.abc import Sequence
from dataclasses import replace

from openwater.boxes import Detections
from openwater.data.index import Split
from openwater.evaluation.thresholds import recall_curves, recall_table, thresholds_of
from openwater.inference.weights import ModelCard


def calibrated(
    card: ModelCard, split: Split, detections: Sequence[Detections], recall: float | None = None
) -> ModelCard:
    """With default thresholds, and the table that lets `recall=` pick others without the data."""
    curves = recall_curves(split, detections)
    return replace(card, thresholds=thresholds_of(curves, recall), recall_thresholds=recall_table(curves))
