"""Any model's detections on a split, ready to be scored."""

import logging
from collections.abc import Sequence

from torch import Tensor

from openwater.boxes import Detections
from openwater.console import with_progress_bar
from openwater.data.batches import Corrupt
from openwater.data.classes import ClassMap, Renames, class_in_split, map_classes, match_classes
from openwater.data.index import NO_CLASS, Split
from openwater.data.samples import DecodedSamples
from openwater.errors import OpenwaterError
from openwater.inference.batched import detect_batches
from openwater.inference.class_mapping import pool_scores, relabel
from openwater.inference.runtimes import Runtime

log = logging.getLogger(__name__)

MOST_NAMED = 12  # in a message


def check_classes(known: Sequence[str], split: Split, renames: Renames = None) -> None:
    """Stops if a model and a split share no class name, and warns of those that only one has."""
    matched, names = match_classes(known, split, renames), map_classes(known, renames).names
    if set(matched.targets) == {NO_CLASS}:
        raise OpenwaterError(
            f"Classes are matched by name, and none is shared: the model has {_listed(names)}, and the data "
            f"has {_listed(split.classes)}. Say which is which, as in "
            f"'classes={{{known[0]}:{split.classes[0]}}}', or change the data's with data.classes or "
            "data.single_class."
        )
    if extra := [name for name in names if class_in_split(name, split) is None]:
        log.warning(f"The data has no class {_listed(extra)}, so those detections are left out.")
    if missing := [name for label, name in enumerate(split.classes) if label not in matched.targets]:
        log.warning(
            f"The model has no class {_listed(missing)}, so those objects count as missed. "
            "classes= renames the model's classes, and data.classes renames or drops the data's."
        )


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def detect(
    runtime: Runtime, split: Split, cap: int, matched: ClassMap | None = None, corrupt: Corrupt | None = None
) -> list[Detections]:
    """For each frame, in original pixels and with the split's own class indices."""
    mapped = matched or match_classes(runtime.card.classes, split)

    def network(images: Tensor) -> tuple[Tensor, Tensor]:
        boxes, scores = runtime(images)
        return boxes, pool_scores(scores, mapped)

    # In the very batches that training validates in, so that a run's figures repeat exactly.
    samples = DecodedSamples(split, runtime.card.image_size)
    found = detect_batches(
        network, runtime.head, split, samples, runtime.framing, cap, runtime.input_size, corrupt
    )
    by_frame = dict(with_progress_bar(found, len(split.frames), "Detecting"))
    return [relabel(by_frame[index], mapped) for index in range(len(split.frames))]
