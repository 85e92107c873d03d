"""Running a detector over every view of some frames."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import torch
from torch import Tensor

from openwater.boxes import Detections
from openwater.data.batches import Corrupt, EvaluationBatch, EvaluationBatches
from openwater.data.framing import Framing
from openwater.data.index import Split
from openwater.data.letterbox import restore
from openwater.data.samples import Samples
from openwater.data.views import Inputs, Size, Views
from openwater.evaluation.metrics import MIN_SCORE, detections_to_keep
from openwater.inference.merging import Seen, merge_views
from openwater.inference.prefetch import prefetch_map
from openwater.inference.second_look import Detect, look_twice
from openwater.inference.weights import ModelCard
from openwater.models.contract import Head, as_input
from openwater.models.deployed import Network
from openwater.models.detector import Detector

Decode = Callable[[Tensor], tuple[Tensor, Tensor]]  # as `Network`


@torch.inference_mode()
def detect_views(
    detect: Detect, batches: Iterable[Inputs], views: Views, fixed: Size | None
) -> Iterator[tuple[int, Seen]]:
    """Each view's frame and detections. Validation, `evaluate` and `predict` all come through here.

    `fixed` is the only size of input that an export may take.
    """
    if views.second_look:
        detect = partial(look_twice, detect, first_pass=views.first_pass, fixed=fixed)
    for images, frames, placements in batches:
        size = images.shape[2], images.shape[1]
        for frame, placement, found in zip(frames, placements, detect(images), strict=True):
            yield frame, Seen(restore(found, placement, size), placement)


@torch.inference_mode()
def detect_frames(
    network: Decode, head: Head, batches: Iterable[Inputs], cap: int, views: Views, fixed: Size | None = None
) -> dict[int, Detections]:
    """Frame → as many detections as are scored, in its own pixels."""
    limit, seen = detections_to_keep(cap), defaultdict(list)

    def detect(images: Tensor) -> list[Detections]:
        return head.select(*network(images), MIN_SCORE, limit)

    for frame, view in detect_views(detect, batches, views, fixed):
        seen[frame].append(view)
    return {frame: merge_views(own, limit) for frame, own in seen.items()}


def detect_batch(detector: Detector, batch: EvaluationBatch, card: ModelCard) -> dict[int, Detections]:
    device = next(detector.parameters()).device

    def network(images: Tensor) -> tuple[Tensor, Tensor]:
        return detector.head.decode(detector(as_input(images.to(device))))

    return detect_frames(network, detector.head, batch, card.detection_cap, card.views)


def detect_split(detector: Detector, split: Split, samples: Samples, card: ModelCard) -> list[Detections]:
    device = next(detector.parameters()).device
    network = Network(detector)  # as `evaluate` runs it
    framing = Framing(card.image_size, card.views, card.frame_side)
    found = dict(
        detect_batches(
            lambda images: network(images.to(device)),
            detector.head,
            split,
            samples,
            framing,
            card.detection_cap,
        )
    )
    return [found[index] for index in range(len(split.frames))]


def detect_batches(
    network: Decode,
    head: Head,
    split: Split,
    samples: Samples,
    framing: Framing,
    cap: int,
    fixed: Size | None = None,
    corrupt: Corrupt | None = None,
) -> Iterator[tuple[int, Detections]]:
    """Each frame's index and detections, in no particular order."""
    batches = EvaluationBatches(split, samples, **vars(framing), corrupt=corrupt)
    for batch in prefetch_map(batches.__getitem__, range(batches.ordinary)):
        yield from detect_frames(network, head, batch, cap, framing.views, fixed).items()
    for position in range(batches.ordinary, len(batches)):  # too large to read ahead
        yield from detect_frames(network, head, batches.inputs(position), cap, framing.views, fixed).items()
