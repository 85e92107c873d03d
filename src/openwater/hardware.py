"""Choosing a device and a precision, and knowing who else is using the device."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch
from filelock import FileLock, Timeout

from openwater.errors import OpenwaterError
from openwater.files import cache_root

PRECISIONS = {
    **dict.fromkeys(["32", "32-true", "fp32"], "fp32"),
    **dict.fromkeys(["bf16", "bf16-mixed"], "bf16"),
    **dict.fromkeys(["16", "16-mixed", "fp16"], "fp16"),
}
CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


def choose_device(name: str = "auto") -> torch.device:
    """Never falls back to the CPU where a GPU only needs another build of torch or a newer driver."""
    if name == "cpu":
        return torch.device("cpu")
    if name == "mps":
        if not torch.backends.mps.is_available():
            raise OpenwaterError("device=mps needs a Mac with Apple silicon, and a build of torch for it.")
        return torch.device("mps", 0)
    asked = re.fullmatch(r"auto|(?:gpu|cuda)(?::(\d+))?", str(name))
    if not asked:
        raise OpenwaterError(f"The device is auto, cpu, gpu, cuda:N or mps, not {name}.")
    if torch.cuda.is_available():
        return _cuda_device(int(asked[1] or 0))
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
    if name != "auto":
        raise OpenwaterError("A GPU was asked for, but there is no NVIDIA GPU here.")
    return torch.device("cpu")


def _cuda_device(index: int) -> torch.device:
    if index >= torch.cuda.device_count():
        visible = ", ".join(f"cuda:{number}" for number in range(torch.cuda.device_count()))
        raise OpenwaterError(f"There is no GPU cuda:{index}. This process sees {visible}.")
    return torch.device("cuda", index)


def _has_visible_nvidia_gpu() -> bool:
    tool = shutil.which("nvidia-smi")
    if not tool or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return subprocess.run([tool, "-L"], capture_output=True, check=False).stdout.startswith(b"GPU")


def choose_precision(precision: str | int, device: torch.device) -> str:
    """One of fp32, bf16 and fp16. The automatic choice is bf16 wherever the hardware computes in it."""
    if precision == "auto":
        if device.type == "cuda":
            return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp16"
        return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"
    if str(precision) not in PRECISIONS:
        raise OpenwaterError(f"trainer.precision is auto, 32, bf16 or 16-mixed, not {precision}.")
    return PRECISIONS[str(precision)]


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple GPU"
    threads = torch.get_num_threads()
    return f"CPU ({platform.machine()}, {threads} {'thread' if threads == 1 else 'threads'})"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_memory() -> int:
    """Bytes of RAM: the machine's, or a container's limit if that is less."""
    total = int(psutil.virtual_memory().total)
    limit = CONTAINER_MEMORY.read_text().strip() if CONTAINER_MEMORY.exists() else "max"
    return total if limit == "max" else min(total, int(limit))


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
    if device.type == "cuda":
        name = str(torch.cuda.get_device_properties(device).uuid)
    else:
        name = f"{device.type}-{platform.node()}"
    folder = cache_root() / "devices" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
