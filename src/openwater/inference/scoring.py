"""Any model's detections on a split, ready to be scored."""

import logging
from collections.abc import Sequence

import torch

from openwater.boxes import Detections
from openwater.console import with_progress_bar
from openwater.data.index import NO_CLASS, Split
from openwater.data.samples import DecodedSamples
from openwater.errors import OpenwaterError
from openwater.inference.batched import detect_batches
from openwater.inference.runtimes import Runtime

log = logging.getLogger(__name__)


def check_classes(known: Sequence[str], split: Split) -> None:
    """Stops if a model and a split share no class name, and warns of those that only one has."""
    if not set(known) & set(split.classes):
        raise OpenwaterError(
            f"Classes are matched by name, and none is shared: the model has {', '.join(known)}, "
            f"and the data has {', '.join(split.classes)}."
        )
    if extra := [name for name in known if name not in split.classes]:
        log.warning(f"The data has no class {', '.join(extra)}, so those detections are left out.")
    if missing := [name for name in split.classes if name not in known]:
        log.warning(f"The model has no class {', '.join(missing)}, so those objects count as missed.")


def detect(runtime: Runtime, split: Split, cap: int) -> list[Detections]:
    """For each frame, in original pixels and with the split's own class indices."""
    card = runtime.card
    # In the very batches that training validates in, so that a run's figures repeat exactly.
    samples = DecodedSamples(split, card.image_size)
    found = detect_batches(runtime, runtime.head, split, samples, runtime.framing, cap)
    by_frame = dict(with_progress_bar(found, len(split.frames), "Detecting"))
    indices = torch.tensor([split.classes.index(n) if n in split.classes else NO_CLASS for n in card.classes])
    return [_relabelled(by_frame[index], indices) for index in range(len(split.frames))]


def _relabelled(found: Detections, indices: torch.Tensor) -> Detections:
    labels = indices[found.labels]
    return Detections(*(values[labels != NO_CLASS] for values in found._replace(labels=labels)))
