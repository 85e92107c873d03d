"""The software and the hardware that a result came from. Neither the machine nor its user is named."""

import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from openwater.hardware import device_name, usable_cores, usable_memory

# Those whose version can change a result or a speed, by the names that pip knows.
LIBRARIES = (
    *("openwater", "torch", "torchvision", "triton", "lightning", "torchmetrics", "timm", "hydra-core"),
    *("numpy", "scipy", "albumentations", "opencv-python-headless", "pillow", "simplejpeg"),
    *("onnxruntime", "onnxruntime-gpu", "openvino"),
)
CPU_INFO = Path("/proc/cpuinfo")


def describe_environment(*devices: torch.device) -> dict[str, Any]:
    """`devices` are those that did the work."""
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    gpus = [device for device in devices if device.type != "cpu"]
    if any(device.type == "cuda" for device in gpus):
        versions |= {
            "cuda": str(torch.version.cuda or torch.version.hip),
            "cudnn": str(torch.backends.cudnn.version()),
        }
    hardware = {
        "system": platform.platform(),
        "cpu": _cpu_name(),
        "cores": usable_cores(),
        "memory_gb": round(usable_memory() / 2**30, 1),
        "gpus": [device_name(device) for device in gpus],
    }
    return {"versions": versions, "hardware": hardware}


def _cpu_name() -> str:
    named = CPU_INFO.exists() and re.search(r"^model name\s*: (.+)", CPU_INFO.read_text(), re.MULTILINE)
    return named[1] if named else platform.processor() or platform.machine()
