"""Small-object detection in drone imagery over open water."""

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

from openwater.own_modules import OwnModuleFinder

if TYPE_CHECKING:
    from openwater import datasets, parts
    from openwater.api.cache import cache
    from openwater.api.convert import convert
    from openwater.api.create_model import create_model
    from openwater.api.evaluate import evaluate
    from openwater.api.export import export
    from openwater.api.inspect import inspect
    from openwater.api.list_choices import list_choices
    from openwater.api.negatives import negatives
    from openwater.api.predict import predict
    from openwater.api.profile import profile
    from openwater.api.report import report
    from openwater.api.sightings import sightings
    from openwater.api.train import sweep, train
    from openwater.errors import OpenwaterError
    from openwater.experiments.runs.stored import read_runs
    from openwater.inference.loading import load
    from openwater.memory import keep_freed_memory

    __version__: str

__all__ = [
    "OpenwaterError",
    "__version__",
    "cache",
    "convert",
    "create_model",
    "datasets",
    "evaluate",
    "export",
    "inspect",
    "keep_freed_memory",
    "list_choices",
    "load",
    "negatives",
    "parts",
    "predict",
    "profile",
    "read_runs",
    "report",
    "sightings",
    "sweep",
    "train",
]

# No library may call home.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")

# Here, because a spawned process imports this package just before it unpickles the user's parts.
sys.meta_path.append(OwnModuleFinder)

# A module's first import binds its name here, which would hide the function of that name. So the package
# `sightings` has that import now, and is unbound again. No other module may take one of the names below.
importlib.import_module(f"{__name__}.sightings")
del globals()["sightings"]

_HOMES = {
    "OpenwaterError": "errors",
    "cache": "api.cache",
    "convert": "api.convert",
    "create_model": "api.create_model",
    "evaluate": "api.evaluate",
    "export": "api.export",
    "inspect": "api.inspect",
    "keep_freed_memory": "memory",
    "list_choices": "api.list_choices",
    "load": "inference.loading",
    "negatives": "api.negatives",
    "predict": "api.predict",
    "profile": "api.profile",
    "read_runs": "experiments.runs.stored",
    "report": "api.report",
    "sightings": "api.sightings",
    "sweep": "api.train",
    "train": "api.train",
}


def __getattr__(name: str) -> Any:
    """On first use, so that importing the package does not wait for torch."""
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in ("datasets", "parts"):
        return importlib.import_module(f"{__name__}.{name}")
    if name == "__version__":
        from importlib import metadata

        return metadata.version(__name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
