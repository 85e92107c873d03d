"""From an architecture, as plain data, to a detector."""

from typing import Any

from openwater.building import build
from openwater.models.detector import Detector

PARTS = ("backbone", "pooling", "neck", "head")

Architecture = dict[str, Any]  # the resolved config of each of PARTS


def build_detector(architecture: Architecture, num_classes: int) -> Detector:
    """Each part is built from the channels that the one before it declares."""
    make = {part: build(architecture[part], _partial_=True) for part in PARTS}
    backbone = make["backbone"](pooling=make["pooling"])
    neck = make["neck"](in_channels=backbone.channels)
    head = make["head"](
        in_channels=neck.channels, num_classes=num_classes, class_width=getattr(neck, "class_width", None)
    )
    return Detector(backbone, neck, head)
