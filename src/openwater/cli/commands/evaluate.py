"""Score weights, an exported model or another tool's predictions. An unlabelled split gives a submission.

  openwater evaluate weights=runs/RUN data.root=PATH
  openwater evaluate weights=model.onnx data.root=PATH recall=0.95
  openwater evaluate predictions=results.json data.root=PATH name="Other tool"
  openwater evaluate weights=runs/RUN data.root=PATH split=test

Main keys: weights or predictions, data.root, split, name, recall, store, image_size, trust, output
"""

from typing import Any


def run(settings: dict[str, Any]) -> None:
    from openwater.api.evaluate import evaluate

    evaluate(settings)
