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
# The compute capabilities that torch's published builds cover.
BUILDS = {"cu126": ((5, 0), (9, 0)), "cu130": ((7, 5), (12, 1))}
CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


def choose_device(name: str = "auto") -> torch.device:
    """Never falls back to the CPU where a GPU only needs another build of torch or a newer driver."""
    if name == "cpu":
        return torch.device("cpu")
    if name == "mps":
        if not torch.backends.mps.is_available():
            raise OpenwaterError("device=mps needs a Mac with Apple silicon, and a build of torch for it.")
        return torch.device("mps", 0)
    _, index = _parse_device(name)
    if torch.cuda.is_available():
        return _cuda_device(index or 0)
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
    device = torch.device("cuda", index)
    if not torch.version.hip:  # ROCm names its architectures otherwise
        _check_kernels(device)
    return device


def _check_kernels(device: torch.device) -> None:
    """Torch only warns of a card that it was not built for, and then fails at the first kernel."""
    capability, built_for = torch.cuda.get_device_capability(device), torch.cuda.get_arch_list()
    if not built_for or any(_runs_on(code, capability) for code in built_for):
        return
    version = torch.__version__.partition("+")[0]
    build = next((name for name, (least, most) in BUILDS.items() if least <= capability <= most), None)
    if build and not torch.__version__.endswith(build):
        remedy = (  # not this very version, since each build ends with some release: cu126 with 2.14
            f'Install a build that has them: pip install --force-reinstall "torch<={version}" torchvision '
            f"--index-url https://download.pytorch.org/whl/{build}"
        )
    elif capability < BUILDS["cu126"][0]:
        remedy = "No current build has them. Use another GPU, or device=cpu."
    else:
        remedy = "Install the newest build from https://pytorch.org/get-started/locally/."
    raise OpenwaterError(
        f"torch {torch.__version__} has no kernels for {device}, a {device_name(device)} of compute "
        f"capability {capability[0]}.{capability[1]}. {remedy}"
    )


def _runs_on(code: str, capability: tuple[int, int]) -> bool:
    """Whether code for a target such as sm_86, sm_90a or compute_120 runs on a card."""
    kind, _, number = code.partition("_")
    target = divmod(int(number.rstrip("af")), 10)
    if number.endswith("a"):  # uses features of that one architecture
        return capability == target
    if kind == "compute" and not number.endswith("f"):  # PTX, which the driver compiles for any later card
        return capability >= target
    return capability[0] == target[0] and capability >= target


def place_training(device: str, accelerator: str, devices: int | list[int]) -> tuple[str, int | list[int]]:
    """Lightning's `accelerator` and `devices`, with `device` written into them. Looks at no hardware."""
    name = accelerator if device == "auto" else device
    kind, index = _parse_device(name)
    if accelerator != "auto" and _parse_device(accelerator) not in ((kind, None), (kind, index)):
        raise OpenwaterError(f"device={device} and trainer.accelerator={accelerator} disagree. Give one.")
    if index is not None and devices not in (1, [index]):
        raise OpenwaterError(f"{name} is one GPU, but trainer.devices is {devices}. Give one of the two.")
    return kind, devices if index is None else [index]


def training_devices(accelerator: str, devices: int | list[int]) -> list[torch.device]:
    """The device of each rank, after `place_training`. Refuses any that is missing or unusable."""
    if isinstance(devices, list):
        are_numbers = all(type(index) is int and index >= 0 for index in devices)
        if accelerator in ("cpu", "mps") or not (devices and are_numbers and len({*devices}) == len(devices)):
            raise OpenwaterError(f"trainer.devices is a count, or lists different GPUs, not {devices}.")
        return [choose_device(f"cuda:{index}") for index in devices]
    first = choose_device(accelerator)
    if first.type == "mps" and devices > 1:
        raise OpenwaterError(f"A Mac has one GPU, so trainer.devices is 1, not {devices}.")
    return [_cuda_device(index) if first.type == "cuda" else first for index in range(devices)]


def _parse_device(name: str) -> tuple[str, int | None]:
    """One of auto, cpu, mps and cuda, and any index."""
    if name in ("auto", "cpu", "mps"):
        return name, None
    gpu = re.fullmatch(r"(?:gpu|cuda)(?::(\d+))?", str(name))
    if not gpu:
        raise OpenwaterError(f"The device is auto, cpu, gpu, cuda:N or mps, not {name}.")
    return "cuda", int(gpu[1]) if gpu[1] else None


def _has_visible_nvidia_gpu() -> bool:
    tool = shutil.which("nvidia-smi")
    if not tool or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return subprocess.run([tool, "-L"], capture_output=True, check=False).stdout.startswith(b"GPU")


def choose_precision(precision: str | int, device: torch.device, *others: torch.device) -> str:
    """One of fp32, bf16 and fp16. The automatic choice is bf16 where every device computes in it."""
    if precision == "auto":
        if device.type == "cuda":
            oldest = min(map(torch.cuda.get_device_capability, (device, *others)))
            return "bf16" if oldest >= (8, 0) else "fp16"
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
