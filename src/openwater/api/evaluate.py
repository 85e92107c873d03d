"""The `evaluate` command."""

from typing import Any

from openwater.api.hosting import invoked, restoring_libraries
from openwater.api.results import Evaluation
from openwater.config.commands import EvaluateSettings, read_settings, refuse_unused
from openwater.config.invocation import ConfigDirs
from openwater.outputs import read_result

KEYS_OF_A_MODEL = ("image_size", "views", "device", "precision", "cuda_graph", "nms_iou", "corruptions")


def evaluate(*overrides: str, config_dir: ConfigDirs = (), **keys: Any) -> Evaluation:
    """Scores `weights`, or another tool's `predictions`, on a `split` of `data`.

    An unlabelled split gives a submission. `EvaluateSettings` has every key.

        openwater.evaluate(weights="runs/RUN", data={"root": "flights"}).metrics["AP"]
    """
    with invoked("evaluate", overrides, config_dir, keys) as invocation:
        settings = read_settings(EvaluateSettings, invocation)
        if settings.predictions:
            unused = [*KEYS_OF_A_MODEL, "speed"] if settings.speed else KEYS_OF_A_MODEL
            refuse_unused(invocation, unused, "is for weights=, and predictions= runs no model")
        with restoring_libraries():
            from openwater.experiments.evaluation import write_evaluation

            folder = write_evaluation(settings, invocation.given_keys)
    return Evaluation(folder, read_result(folder), settings.recall)
