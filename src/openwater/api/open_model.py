"""The model that a command is given."""

from typing import Any

from openwater.config.train import check_image_size
from openwater.inference.loading import adjust, check_recall_holds
from openwater.inference.runtimes import Runtime, open_runtime
from openwater.memory import keep_freed_memory
from openwater.outputs import given_path


def open_model(settings: dict[str, Any]) -> Runtime:
    """The model that `weights` names, set up as the keys of conf/runtime.yaml say."""
    options = {key: settings[key] for key in ("trust", "device", "precision", "cuda_graph")}
    path = given_path(settings, "weights")
    runtime = open_runtime(path, **options)
    stored = runtime.card
    if settings["image_size"] is not None:
        check_image_size(settings["image_size"])
    adjust(runtime, settings["image_size"], settings["views"])
    if settings.get("recall") is not None:
        check_recall_holds(runtime, stored, path)
    keep_freed_memory()  # a command has the process to itself, unlike `openwater.load`
    return runtime
