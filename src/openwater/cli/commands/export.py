"""Write an ONNX or OpenVINO model, once it has been run and compared with the original.

  openwater export weights=runs/RUN
  openwater export weights=runs/RUN precision=fp16 frame_size=1920x1080
  openwater export weights=runs/RUN format=openvino precision=int8 data.root=PATH

Main keys: weights, format, precision, frame_size, image_size, recall, data.root, trust, output
"""

from typing import Any


def run(settings: dict[str, Any]) -> None:
    from openwater.api.export import export

    export(settings)
