"""The size, cost and speed of a model in any runtime, in all and part by part."""

from typing import Any

from openwater.data.views import LARGEST_INPUT, check_input_side
from openwater.errors import OpenwaterError
from openwater.evaluation.part_hooks import part_paths
from openwater.evaluation.profiling import list_layers, measure_size, size_of_parts, time_network, time_parts
from openwater.hardware import choose_device
from openwater.inference.runtimes import CudaGraph, ExportedRuntime, Precision, Runtime, TorchRuntime
from openwater.inference.weights import ModelCard, without_downloads
from openwater.models.build import Architecture, build_detector


def untrained_model(
    architecture: Architecture,
    num_classes: int,
    image_size: int,
    device: str = "auto",
    precision: Precision = None,
    cuda_graph: CudaGraph = False,
) -> Runtime:
    check_input_side("image_size", image_size)
    card = ModelCard(architecture, tuple(map(str, range(num_classes))), image_size)
    # Counting needs no pretrained weights.
    detector = build_detector(without_downloads(architecture), num_classes)
    return TorchRuntime(detector, card, choose_device(device), precision, cuda_graph)


def model_profile(runtime: Runtime, timed: bool, by_part: bool = False) -> dict[str, Any]:
    """A result's "profile". An export's counts are those of its original, and its times are its own."""
    side = _profiled_side(runtime.card)
    if isinstance(runtime, ExportedRuntime):
        figures = dict(runtime.export.profile)
        side = figures["image_size"]
    else:
        assert isinstance(runtime, TorchRuntime)
        figures = measure_size(runtime.detector, side) | (
            {"parts": _parts(runtime, timed)} if by_part else {}
        )
    if not timed:
        return figures | {"fps": None, "ms_per_image": None}
    size = runtime.input_size or (side, side)
    return figures | time_network(runtime, size, runtime.device, runtime.description, not runtime.input_size)


def model_layers(runtime: Runtime, depth: int | None) -> list[dict[str, Any]]:
    if not isinstance(runtime, TorchRuntime):
        raise OpenwaterError("An export has no layers to list. Give the weights that it came from.")
    return list_layers(runtime.detector, _profiled_side(runtime.card), depth)


def _profiled_side(card: ModelCard) -> int:
    """A tile, where the frame is larger than any input may be."""
    return card.views.tile if card.views.tile and card.image_size > LARGEST_INPUT else card.image_size


def _parts(runtime: TorchRuntime, timed: bool) -> dict[str, dict[str, Any]]:
    architecture, size = runtime.card.architecture, _profiled_side(runtime.card)
    paths = part_paths(runtime.detector, architecture)
    times = time_parts(runtime.network, paths, size, runtime.device) if timed else {}
    sizes = size_of_parts(runtime.detector, architecture, size)
    return {part: figures | {"ms": times.get(part)} for part, figures in sizes.items()}
