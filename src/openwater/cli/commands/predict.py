"""Detect objects in an image, a folder, a video, a camera or a stream.

  openwater predict weights=runs/RUN source=photos/
  openwater predict weights=model.onnx source=flight.mp4 recall=0.95
  openwater predict weights=runs/RUN source=0
  openwater predict weights=runs/RUN source=rtsp://drone.local/live draw=false

Whatever cannot be searched is named, with exit status 1. The same command with the same output= resumes.

Main keys: weights, source, threshold, recall, draw, max_frames, image_size, device, trust, output
"""

from typing import Any


def run(settings: dict[str, Any]) -> None:
    from openwater.api.predict import predict

    predict(settings)
