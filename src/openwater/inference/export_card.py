"""What an exported model says about itself, so that the file is enough on its own."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openwater.data.images import GREY
from openwater.errors import OpenwaterError
from openwater.evaluation.thresholds import DEFAULT_THRESHOLD
from openwater.inference.weights import METADATA_KEY, ModelCard
from openwater.models.contract import COARSEST_STRIDE, Channels

EXPORT_KEY = "openwater_export"
INPUT, OUTPUTS = "images", ("boxes", "scores")


@dataclass(frozen=True)
class ExportCard:
    model: ModelCard
    precision: str
    input_size: tuple[int, int] | None  # (width, height), if the shape is fixed
    head_channels: Channels  # with which the head, and so its post-processing, can be built alone
    profile: dict[str, Any]  # the original's parameters and FLOPs

    def to_metadata(self) -> dict[str, str]:
        """Two entries for us, and the rest for programs that do not have openwater."""
        own = {
            "precision": self.precision,
            "input_size": self.input_size,
            "head_channels": self.head_channels,
            "profile": self.profile,
        }
        stored = self.model.thresholds or {}
        entries = {
            EXPORT_KEY: own,
            "classes": self.model.classes,
            "thresholds": [stored.get(name, DEFAULT_THRESHOLD) for name in self.model.classes],
            "nms_iou": self.model.architecture["head"].get("nms_iou"),
            "preprocessing": {
                "input": "uint8 RGB, (batch, height, width, 3)",
                "long_side": self.model.image_size,
                "frame_side": self.model.frame_side,
                "resize": "bilinear, without anti-aliasing",
                "placement": "centred",
                "padding_value": GREY,
                "sides_multiple_of": COARSEST_STRIDE,
                "views": self.model.views.differences(),
            },
        }
        encoded = {key: json.dumps(value) for key, value in entries.items()}
        return {METADATA_KEY: self.model.to_json(), **encoded}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], source: Path) -> "ExportCard":
        try:
            model = ModelCard.from_json(metadata[METADATA_KEY], source)
            own = json.loads(metadata[EXPORT_KEY])
            size = own["input_size"] and tuple(own["input_size"])
            channels = {int(level): width for level, width in own["head_channels"].items()}
            return cls(model, own["precision"], size, channels, own["profile"])
        except (KeyError, TypeError, ValueError) as error:
            raise OpenwaterError(
                f"{source} lacks the metadata that `openwater export` writes, such as its class names."
            ) from error
