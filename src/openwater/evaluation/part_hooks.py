"""Finding a detector's parts, and watching them run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from openwater.building import locate
from openwater.models.build import Architecture
from openwater.models.detector import Detector


def part_paths(detector: Detector, architecture: Architecture) -> dict[str, str]:
    """Each part's name for `get_submodule`. The backbone places the pooling block, and need not have one."""
    kind = locate(architecture["pooling"]["_target_"])
    inside = detector.backbone.named_modules(prefix="backbone")
    pooling = next(({"pooling": path} for path, module in inside if type(module) is kind), {})
    return {"backbone": "backbone", **pooling, "neck": "neck", "head": "head"}


@contextmanager
def watching(module: nn.Module, after: Callable[[Any], Any]) -> Iterator[None]:
    """`after` receives each output of `module`, and replaces it if it returns anything."""
    with module.register_forward_hook(lambda _, __, output: after(output)):
        yield
