"""Choosing a device and a precision, and knowing who else is using the device."""

import os
import platform
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from openwater.errors import OpenwaterError
from openwater.files import cache_root

PRECISIONS = {"32": "fp32", "32-true": "fp32", "fp32": "fp32", "bf16": "bf16", "bf16-mixed": "bf16"}


def choose_device(accelerator: str = "auto") -> torch.device:
    """Never falls back to the CPU where a GPU only needs another build of torch or a newer driver."""
    if accelerator == "cpu":
        return torch.device("cpu")
    if accelerator not in ("auto", "gpu", "cuda"):
        raise OpenwaterError(f"The device is auto, cpu or gpu, not {accelerator}.")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if _has_visible_nvidia_gpu():
        cause = (
            f"the driver may be too old for its CUDA {torch.version.cuda}. Update the driver, or"
            if torch.version.cuda
            else "it is a CPU-only build. Please"
        )
        raise OpenwaterError(
            f"There is an NVIDIA GPU, but torch {torch.__version__} cannot use it: {cause} install a "
            "matching build from https://pytorch.org/get-started/locally/. "
            "To use the CPU, set CUDA_VISIBLE_DEVICES=-1."
        )
    if accelerator != "auto":
        raise OpenwaterError("A GPU was asked for, but there is no NVIDIA GPU here.")
    return torch.device("cpu")


def _has_visible_nvidia_gpu() -> bool:
    tool = shutil.which("nvidia-smi")
    if not tool or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return subprocess.run([tool, "-L"], capture_output=True, check=False).stdout.startswith(b"GPU")


def choose_precision(precision: str | int, device: torch.device) -> str:
    """ "fp32" or "bf16". The automatic choice is bf16 wherever the hardware computes in it."""
    if precision == "auto":
        if device.type == "cuda":
            return "bf16" if torch.cuda.get_device_capability()[0] >= 8 else "fp32"
        return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"
    if str(precision) not in PRECISIONS:
        raise OpenwaterError(f"trainer.precision is auto, 32 or bf16, not {precision}.")
    return PRECISIONS[str(precision)]


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"CPU ({platform.machine()}, {threads} thread{'s' * (threads > 1)})"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def occupying(device: torch.device) -> Iterator[None]:
    """Tells this user's other jobs that the device is in use, for as long as this process lives."""
    claim = _claims(device) / str(os.getpid())
    with FileLock(claim):
        yield
    claim.unlink(missing_ok=True)


def has_device_to_itself(device: torch.device) -> bool:
    for claim in _claims(device).iterdir():
        if claim.name != str(os.getpid()):
            try:
                with FileLock(claim, timeout=0):
                    pass
            except Timeout:
                return False
    return True


def _claims(device: torch.device) -> Path:
    name = (
        torch.cuda.get_device_properties(device).uuid if device.type == "cuda" else f"cpu-{platform.node()}"
    )
    folder = cache_root() / "devices" / str(name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
