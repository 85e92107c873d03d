"""From an architecture, as plain data, to a detector."""

from collections.abc import Sequence
from typing import Any

from openwater.building import build, named_modules
from openwater.models.detector import Detector

PARTS = ("backbone", "pooling", "neck", "head")
TRAINING_PARTS = ("assigner", "initial_assigner", "box_loss", "class_loss", "delta_loss")  # of our heads

Architecture = dict[str, Any]  # the resolved config of each of PARTS


def build_detector(architecture: Architecture, classes: int | Sequence[str]) -> Detector:
    """Each part is built from the channels that the one before it declares.

    Given the classes' names, and not just their number, it tells each module that has `name_classes()`.
    """
    num_classes = classes if isinstance(classes, int) else len(classes)
    make = {part: build(architecture[part], _partial_=True) for part in PARTS}
    backbone = make["backbone"](pooling=make["pooling"])
    neck = make["neck"](in_channels=backbone.channels)
    head = make["head"](
        in_channels=neck.channels, num_classes=num_classes, class_width=getattr(neck, "class_width", None)
    )
    detector = Detector(backbone, neck, head)
    if not isinstance(classes, int):
        for module in detector.modules():
            if callable(name_classes := getattr(module, "name_classes", None)):
                name_classes(classes)
    return detector


def without_own_losses(architecture: Architecture) -> tuple[Architecture, set[str]]:
    """The same detections without the user's losses and assigners, which only train; and the keys left out.

    A head of the user's own may detect with anything that it is given, so it is left whole.
    """
    head = architecture["head"]
    if not str(head.get("_target_")).startswith("openwater."):
        return architecture, set()
    own = {key for key in TRAINING_PARTS if named_modules(head.get(key)) - {"openwater.parts"}}
    return architecture | {"head": {key: value for key, value in head.items() if key not in own}}, own
