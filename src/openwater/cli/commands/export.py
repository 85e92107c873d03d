"""Write an ONNX or OpenVINO model, once it has been run and compared with the original.

  openwater export weights=runs/RUN
  openwater export weights=runs/RUN precision=fp16 frame_size=1920x1080
  openwater export weights=runs/RUN format=openvino precision=int8 data.root=PATH

Main keys: weights, format, precision, frame_size, image_size, recall, data.root, trust, output
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from omegaconf import DictConfig


def run(config: "DictConfig") -> None:
    from openwater.experiments.configs import plain
    from openwater.experiments.export import export

    export(plain(config))
