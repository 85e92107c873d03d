"""The model that a command is given."""

from typing import Any

from openwater.experiments.outputs import (
    given_path,
)
from openwater.experiments.settings import check_image_size
from openwater.inference.loading import adjust
from openwater.inference.runtimes import Runtime, open_runtime
from openwater.memory import keep_freed_memory


def open_model(settings: dict[str, Any]) -> Runtime:
    """The model that `weights` names, set up as the keys of conf/runtime.yaml say."""
    options = {key: settings[key] for key in ("trust", "device", "precision", "cuda_graph")}
    runtime = open_runtime(given_path(settings, "weights"), **options)
    if settings["image_size"] is not None:
        check_image_size(settings["image_size"])
    adjust(runtime, settings["image_size"], settings["views"])
    keep_freed_memory()  # a command has the process to itself, unlike `openwater.load`
    return runtime
