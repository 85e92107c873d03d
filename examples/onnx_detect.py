"""Run an exported model on a device that has only NumPy, OpenCV and ONNX Runtime.

    openwater export weights=runs/RUN frame_size=1920x1080 output=device
    python onnx_detect.py device/model.onnx photo.jpg

It prints a JSON line for each object, with its box in the image's own pixels.
"""

from __future__ import annotations

import json
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before the import

import cv2
import numpy as np
import onnxruntime

PROVIDERS = ["CPUExecutionProvider"]  # on a Jetson, put "CUDAExecutionProvider" first


class Detector:
    def __init__(self, path: str) -> None:
        self.session = onnxruntime.InferenceSession(path, providers=PROVIDERS)
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.classes, self.thresholds, self.nms_iou, self.preprocessing = (
            json.loads(metadata[key]) for key in ("classes", "thresholds", "nms_iou", "preprocessing")
        )
        if set(self.preprocessing["views"]) - {"margin"}:  # a fixed shape includes its margin
            raise ValueError(
                "This looks at a frame once: export with "
                "views.second_look=false views.tile=0 views.flip=false views.scales=[1]."
            )
        self.height, self.width = self.session.get_inputs()[0].shape[1:3]
        if not isinstance(self.height, int):
            raise ValueError("This needs a fixed shape: export the model with frame_size=WIDTHxHEIGHT.")

    def __call__(self, frame: np.ndarray) -> list[dict]:
        """`frame` is BGR, as OpenCV gives it."""
        height, width = frame.shape[:2]
        longer = max(width, height)
        side = min(
            self.preprocessing["long_side"], self.width * longer // width, self.height * longer // height
        )
        if longer * self.preprocessing["long_side"] > 2 * self.preprocessing.get("frame_side", 5456) * side:
            raise ValueError(
                f"A frame of {width}x{height} would be shrunk over twice as far as in training, and small "
                "objects would be lost. `openwater predict` searches it in pieces."
            )
        new_width, new_height = round(width * (side / longer)), round(height * (side / longer))
        left, top = (self.width - new_width) // 2, (self.height - new_height) // 2
        canvas = np.full((1, self.height, self.width, 3), self.preprocessing["padding_value"], np.uint8)
        resized = cv2.resize(frame, (new_width, new_height), interpolation=cv2.INTER_LINEAR)
        canvas[0, top : top + new_height, left : left + new_width] = resized[..., ::-1]

        (boxes,), (scores,) = self.session.run(["boxes", "scores"], {"images": canvas})

        found = []
        for name, threshold, column in zip(self.classes, self.thresholds, scores.T):  # noqa: B905
            own, confidences = boxes[column >= threshold], column[column >= threshold]
            rectangles = np.hstack([own[:, :2], own[:, 2:] - own[:, :2]])
            for kept in np.ravel(
                cv2.dnn.NMSBoxes(rectangles.tolist(), confidences.tolist(), 0, self.nms_iou)
            ):
                corners = (own[kept].reshape(2, 2) - (left, top)) * (width / new_width, height / new_height)
                first, second = corners.clip(0, (width, height))
                if (second > first).all():
                    box = [*first.tolist(), *second.tolist()]  # left, top, right, bottom
                    found.append({"class": name, "score": float(confidences[kept]), "box": box})
        return sorted(found, key=lambda one: -one["score"])


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    detector = Detector(sys.argv[1])
    for file in sys.argv[2:]:
        image = cv2.imread(file)
        if image is None:
            sys.exit(f"Cannot read {file}.")
        for one in detector(image):
            print(json.dumps({"file": file, **one}))
