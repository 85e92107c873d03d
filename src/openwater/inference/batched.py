"""Running a detector over the frames of a split."""

import torch

from openwater.boxes import Detections
from openwater.data.batches import EvaluationBatch, EvaluationBatches
from openwater.data.index import Split
from openwater.data.letterbox import as_input, restore
from openwater.data.samples import Samples
from openwater.evaluation.metrics import MIN_SCORE, detections_to_keep
from openwater.inference.weights import ModelCard
from openwater.models.detector import Detector

BATCH_SIZE = 16


@torch.inference_mode()
def detect_batch(
    detector: Detector, batch: EvaluationBatch, split: Split, card: ModelCard
) -> dict[int, Detections]:
    """Frame index → detections in original pixels."""
    images = as_input(batch.images.to(next(detector.parameters()).device))
    size = images.shape[3], images.shape[2]
    detections = detector.detect(images, MIN_SCORE, detections_to_keep(card.detection_cap))
    return {
        index: restore(found, (split.frames[index].width, split.frames[index].height), card.image_size, size)
        for index, found in zip(batch.indices, detections, strict=True)
    }


def detect_split(detector: Detector, split: Split, samples: Samples, card: ModelCard) -> list[Detections]:
    batches = EvaluationBatches(split, samples, card.image_size, BATCH_SIZE)
    found: dict[int, Detections] = {}
    for position in range(len(batches)):
        found |= detect_batch(detector, batches[position], split, card)
    return [found[index] for index in range(len(split.frames))]
