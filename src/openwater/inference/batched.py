"""Running a detector over the frames of a split."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from openwater.boxes import Detections
from openwater.data.batches import EvaluationBatch, EvaluationBatches
from openwater.data.index import Split
from openwater.data.letterbox import as_input, restore
from openwater.data.samples import Samples
from openwater.evaluation.metrics import MIN_SCORE, detections_to_keep
from openwater.evaluation.network import Network
from openwater.inference.prefetch import ahead
from openwater.inference.weights import ModelCard
from openwater.models.contract import Head
from openwater.models.detector import Detector

BATCH_SIZE = 16


@torch.inference_mode()
def detect_batch(
    detector: Detector, batch: EvaluationBatch, split: Split, card: ModelCard
) -> dict[int, Detections]:
    """Frame index → detections in original pixels."""
    images = as_input(batch.images.to(next(detector.parameters()).device))
    return _selected(detector.head, detector.head.decode(detector(images)), batch, split, card)


def detect_split(detector: Detector, split: Split, samples: Samples, card: ModelCard) -> list[Detections]:
    device = next(detector.parameters()).device
    network = Network(detector)  # as `evaluate` runs it
    found = dict(
        detect_batches(lambda images: network(images.to(device)), detector.head, split, samples, card)
    )
    return [found[index] for index in range(len(split.frames))]


@torch.inference_mode()
def detect_batches(
    network: Callable[[Tensor], tuple[Tensor, Tensor]],
    head: Head,
    split: Split,
    samples: Samples,
    card: ModelCard,
) -> Iterator[tuple[int, Detections]]:
    """Each frame's index and detections, in no particular order. `network` is as `Network`."""
    batches = EvaluationBatches(split, samples, card.image_size, BATCH_SIZE)
    for batch in ahead(batches.__getitem__, range(len(batches))):
        yield from _selected(head, network(batch.images), batch, split, card).items()


def _selected(
    head: Head, decoded: tuple[Tensor, Tensor], batch: EvaluationBatch, split: Split, card: ModelCard
) -> dict[int, Detections]:
    size = batch.images.shape[2], batch.images.shape[1]
    detections = head.select(*decoded, MIN_SCORE, detections_to_keep(card.detection_cap))
    return {
        index: restore(found, (split.frames[index].width, split.frames[index].height), card.image_size, size)
        for index, found in zip(batch.indices, detections, strict=True)
    }
