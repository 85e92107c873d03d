"""The step with its network put through `torch.compile`."""

import importlib.util
import os
import shutil
from pathlib import Path

import torch

from openwater.data.batches import Batch
from openwater.files import cache_folder
from openwater.training.step import AnyStep, Losses
from openwater.training.temporary_changes import replacing_forward

CACHE_VARIABLE = "TORCHINDUCTOR_CACHE_DIR"


def missing_tool(device: torch.device) -> str | None:
    """Inductor would find out too, but only after tracing the whole network."""
    if device.type == "cuda" and not importlib.util.find_spec("triton"):
        return "Triton is not installed"
    variable, usual = ("CC", ("gcc", "clang")) if device.type == "cuda" else ("CXX", ("g++", "clang++"))
    compilers = [os.environ[variable]] if variable in os.environ else [*usual, "cl"]
    return None if any(map(shutil.which, compilers)) else f"there is no compiler ({' or '.join(compilers)})"


class CompiledStep:
    """Compiles for the first shape of images that has so many `dimensions`. Other shapes are too rare.

    Backbone, neck and head are compiled apart, so a sweep's jobs find the parts that they share on disk.
    """

    def __init__(self, step: AnyStep, dimensions: int = 4) -> None:
        self.step, self.detector, self.dimensions = step, step.detector, dimensions
        self.shape: torch.Size | None = None
        # torch sets this itself, to a temporary folder. Any other value is the user's.
        if Path(os.environ.get(CACHE_VARIABLE, "torchinductor_")).name.startswith("torchinductor_"):
            os.environ[CACHE_VARIABLE] = str(cache_folder("compiled"))
        torch.compiler.reset()  # or a process that has trained eight models would stop compiling
        # Random numbers as the plain network draws them, so that drop-path drops the same images.
        self.parts = {
            part: torch.compile(part.forward, dynamic=False, options={"fallback_random": True})
            for part in self.detector.children()
        }

    def __call__(self, batch: Batch) -> Losses:
        if self.shape is None and batch.images.ndim == self.dimensions:
            self.shape = batch.images.shape
        with replacing_forward(self.parts if batch.images.shape == self.shape else {}):
            return self.step(batch)
