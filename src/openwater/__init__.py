"""Small-object detection in drone imagery over open water."""

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

from openwater.own_modules import OwnModuleFinder

if TYPE_CHECKING:
    from openwater.experiments.runs.stored import read_runs
    from openwater.inference.loading import load

__all__ = ["load", "read_runs"]

# No library may call home.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")

# Here, because a spawned process imports this package just before it unpickles the user's parts.
sys.meta_path.append(OwnModuleFinder)

_MODULES = {"load": "openwater.inference.loading", "read_runs": "openwater.experiments.runs.stored"}


def __getattr__(name: str) -> Any:
    """On first use, so that importing the package does not wait for torch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
