"""Count a model's parameters and FLOPs, and time it, in all and part by part.

  openwater profile experiment=mfef_full
  openwater profile model=yolov8s neck=lmfn num_classes=10 image_size=1280
  openwater profile weights=model.onnx

Main keys: experiment, model, backbone, pooling, neck, head, num_classes or weights; image_size,
speed, device, precision, output
"""

from typing import Any


def run(settings: dict[str, Any]) -> None:
    from openwater.api.profile import profile

    profile(settings)
