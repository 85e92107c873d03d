"""A model's size, cost and speed."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from openwater.hardware import device_name
from openwater.models.detector import Detector, fuse

THROUGHPUT_BATCH = 16


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def measure_size(detector: Detector, image_size: int) -> dict[str, Any]:
    """`gflops` is twice the multiply-accumulates of every convolution and matrix product of the fused model."""
    fused = fuse(detector).cpu()
    # The counter does not see inside fused attention.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        fused(torch.zeros(1, 3, image_size, image_size))
    return {
        "params": count_parameters(detector),
        "params_fused": count_parameters(fused),
        "gflops": counter.get_total_flops() / 1e9,
        "image_size": image_size,
    }


def measure_speed(detector: Detector, image_size: int, device: torch.device) -> dict[str, Any]:
    """`fps` is at batch 1 and `ms_per_image` at batch 16: the fused network and box decoding, in fp32."""
    fused = fuse(detector).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def seconds_per_image(batch: int) -> float:
        images = torch.rand(batch, image_size, image_size, 3, device=device).permute(0, 3, 1, 2)
        return median_seconds(lambda: fused.head.decode(fused(images)), device) / batch

    return {
        "fps": 1 / seconds_per_image(1),
        "ms_per_image": 1000 * seconds_per_image(THROUGHPUT_BATCH),
        "timed_on": f"{device_name(device)}, fp32, {image_size}×{image_size}, network and box decoding",
    }


def median_seconds(call: Callable[[], object], device: torch.device, budget: float = 1.0) -> float:
    """After one call to warm up, the median of 30 calls, or of as many as `budget` seconds allow."""

    def timed() -> float:
        start = time.perf_counter()
        call()
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        return time.perf_counter() - start

    timed()
    times: list[float] = []
    while len(times) < 30 and sum(times) < budget:
        times.append(timed())
    return statistics.median(times)
