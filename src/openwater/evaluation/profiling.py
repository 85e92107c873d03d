"""A model's size, cost and speed."""

import copy
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from openwater.data.views import inputs_at_once
from openwater.evaluation.part_hooks import part_paths, watching
from openwater.hardware import device_name
from openwater.models.build import Architecture
from openwater.models.deployed import Network, explaining_lack_of_memory
from openwater.models.detector import Detector, fuse


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def measure_size(detector: Detector, image_size: int) -> dict[str, Any]:
    """`gflops` is twice the multiply-accumulates of the fused model's convolutions and matrix products."""
    fused = fuse(detector).cpu()
    with _counting_flops() as flops:
        fused.head.decode(fused(torch.zeros(1, 3, image_size, image_size)))
    return {
        "params": count_parameters(detector),
        "params_fused": count_parameters(fused),
        "gflops": flops() / 1e9,
        "image_size": image_size,
    }


def measure_speed(detector: Detector, image_size: int, device: torch.device) -> dict[str, Any]:
    """`fps` is at batch 1 and `ms_per_image` in batches: the fused network and box decoding, in fp32."""
    network = Network(detector).to(device)
    return time_network(network, (image_size, image_size), device, f"{device_name(device)}, fp32")


@torch.inference_mode()
def time_network(
    network: Callable[[Tensor], object],
    size: tuple[int, int],
    device: torch.device,
    description: str,
    takes_batches: bool = True,
) -> dict[str, Any]:
    """Of anything that takes (B, H, W, 3) bytes. `size` is (width, height)."""

    @cache
    def seconds_per_image(batch: int) -> float:
        images = _noise(batch, size, device)
        return median_seconds(lambda: network(images), device) / batch

    # A CPU gains nothing from a large batch, and takes seconds over each.
    batch = max(inputs_at_once(size) // 4, 1) if device.type == "cpu" else inputs_at_once(size)
    return {
        "fps": 1 / seconds_per_image(1),
        "ms_per_image": 1000 * seconds_per_image(batch) if takes_batches else None,
        "timed_on": f"{description}, {size[0]}×{size[1]}, network and box decoding",
    }


def size_of_parts(
    detector: Detector, architecture: Architecture, image_size: int
) -> dict[str, dict[str, Any]]:
    """The figures of `measure_size`, divided among the parts."""
    paths, network = part_paths(detector, architecture), Network(detector).cpu()
    with _counting_flops() as flops, _metered(network, paths, flops) as counted:
        network(torch.zeros(1, image_size, image_size, 3, dtype=torch.uint8))
    fused = network.detector
    columns: dict[str, Mapping[str, float]] = {
        "params": {part: count_parameters(detector.get_submodule(path)) for part, path in paths.items()},
        "params_fused": {part: count_parameters(fused.get_submodule(path)) for part, path in paths.items()},
        "gflops": {part: sum(counts) / 1e9 for part, counts in counted.items()},
    }
    return {part: {name: _own(part, column) for name, column in columns.items()} for part in paths}


@torch.inference_mode()
def time_parts(
    network: Network, paths: Mapping[str, str], image_size: int, device: torch.device
) -> dict[str, float]:
    """Milliseconds at batch 1. On a GPU, waiting for each part makes their sum more than the whole."""
    images = _noise(1, (image_size, image_size), device)
    with _metered(network, paths, lambda: _clock(device)) as seconds:
        median_seconds(lambda: network(images), device)
    medians = {part: 1000 * statistics.median(times[1:]) for part, times in seconds.items()}
    return {part: _own(part, medians) for part in paths}


def list_layers(detector: Detector, image_size: int, depth: int | None = None) -> list[dict[str, Any]]:
    """Each call of a layer on one square image, before fusing. A `depth` of 1 is the blocks of each part."""
    detector = copy.deepcopy(detector).cpu().eval()
    layers: list[dict[str, Any]] = []

    def record(name: str, module: nn.Module, params: int, output: Any) -> None:
        shapes = [list(tensor.shape) for tensor in _tensors_in(output)]
        layers.append({"name": name, "type": type(module).__name__, "output": shapes, "params": params})

    with ExitStack() as hooks, explaining_lack_of_memory(), torch.no_grad():
        for part, child in detector.named_children():
            for name, module, params in _layers_of(part, child, math.inf if depth is None else depth):
                hooks.enter_context(watching(module, partial(record, name, module, params)))
        detector.head.decode(detector(torch.zeros(1, 3, image_size, image_size)))
    return layers


def _layers_of(name: str, module: nn.Module, depth: float) -> Iterator[tuple[str, nn.Module, int]]:
    """With their parameters. A block that holds some beside its children's is a layer too."""
    children = dict(module.named_children())
    is_container = isinstance(module, nn.ModuleList | nn.ModuleDict | nn.Sequential)
    if not is_container and (depth <= 0 or not children):
        yield name, module, count_parameters(module)
        return
    if own := sum(parameter.numel() for parameter in module.parameters(recurse=False)):
        yield name, module, own
    for key, child in children.items():
        yield from _layers_of(f"{name}.{key}", child, depth if is_container else depth - 1)


def _tensors_in(output: Any) -> Iterator[Tensor]:
    if isinstance(output, Tensor):
        yield output
    elif isinstance(output, Mapping | list | tuple):
        for item in output.values() if isinstance(output, Mapping) else output:
            yield from _tensors_in(item)


def median_seconds(call: Callable[[], object], device: torch.device, budget: float = 1.0) -> float:
    """After one call to warm up, the median of 30 calls, or of as many as `budget` seconds allow."""

    def timed() -> float:
        start = _clock(device)
        call()
        return _clock(device) - start

    timed()
    times: list[float] = []
    while len(times) < 30 and sum(times) < budget:
        times.append(timed())
    return statistics.median(times)


def _clock(device: torch.device) -> float:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter()


def _noise(batch: int, size: tuple[int, int], device: torch.device) -> Tensor:
    return torch.randint(256, (batch, size[1], size[0], 3), dtype=torch.uint8, device=device)


@contextmanager
def _counting_flops() -> Iterator[Callable[[], int]]:
    # The counter does not see inside fused attention.
    with (
        explaining_lack_of_memory(),
        torch.no_grad(),
        sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False) as counter,
    ):
        yield counter.get_total_flops


@contextmanager
def _metered(
    network: Network, paths: Mapping[str, str], meter: Callable[[], float]
) -> Iterator[dict[str, list[float]]]:
    """How far `meter` advances during each call of each part. The head's share includes its decoding."""
    advances: dict[str, list[float]] = {part: [] for part in paths}

    def start(part: str, *_: object) -> None:
        advances[part].append(-meter())

    def stop(part: str, _: object) -> None:
        advances[part][-1] += meter()

    with ExitStack() as hooks:
        for part, path in paths.items():
            module = network.detector.get_submodule(path)
            hooks.enter_context(module.register_forward_pre_hook(partial(start, part)))
            hooks.enter_context(watching(network if part == "head" else module, partial(stop, part)))
        yield advances


def _own(part: str, figures: Mapping[str, float]) -> float:
    """The pooling block sits inside the backbone, and is counted once."""
    return figures[part] - (figures.get("pooling", 0) if part == "backbone" else 0)
