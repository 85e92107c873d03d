"""What every row uses: the two sides, the data, and the table."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import workload
from openwater.data.index import Dataset
from openwater.datasets import folder
from openwater.hardware import usable_cores

ROOT = Path(__file__).resolve().parents[1]


class SideError(Exception):
    pass


@dataclass(frozen=True)
class Side:
    python: str
    module: str
    scratch: Path
    time_limit: float | None = None  # seconds for each task

    def __call__(self, task: str, **arguments: Any) -> Any:
        with self.running(task, **arguments) as process:
            try:
                process.wait(self.time_limit)
            except subprocess.TimeoutExpired:
                process.kill()
                raise SideError(f"{self.module} {task} took over {self.time_limit:.0f} s.") from None
        return json.loads((self.scratch / "answer.json").read_bytes())

    @contextmanager
    def running(self, task: str, **arguments: Any) -> Iterator[subprocess.Popen[bytes]]:
        inherited = filter(None, [os.environ.get("PYTHONPATH")])
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "src"), *inherited]),
            "OMP_NUM_THREADS": str(usable_cores()),
            "OPENWATER_CACHE": str(self.scratch / "cache"),
            "YOLO_CONFIG_DIR": str(self.scratch),
            "YOLO_OFFLINE": "true",
            "YOLO_AUTOINSTALL": "false",
            "CI": "true",  # OpenVINO's converter, which the peer calls, then sends no telemetry
        }
        command = [self.python, "-m", self.module, task, json.dumps(arguments, default=str), "answer.json"]
        log = self.scratch / "log.txt"
        with (
            log.open("wb") as file,
            subprocess.Popen(command, cwd=self.scratch, env=environment, stdout=file, stderr=file) as process,
        ):
            yield process
        if process.returncode:
            raise SideError(f"{self.module} {task} failed:\n{log.read_text(errors='replace')[-3000:]}")


@dataclass(eq=False)
class Bench:
    peer_python: Path
    data: Path
    scratch: Path
    device: str
    precision: str
    scale: float
    repeats: int
    experiments: list[str]
    overrides: list[str]
    weights: Path | None  # of a trained yolo11n
    failures: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.ours = Side(sys.executable, "benchmarks.ours", self.scratch)
        self.peer = Side(str(self.peer_python.absolute()), "benchmarks.peer", self.scratch)
        self.is_on_gpu = self.device != "cpu"
        self.hardware = {"device": self.device, "precision": self.precision}

    @cached_property
    def source(self) -> Dataset:
        return folder(self.data)

    @property
    def trained(self) -> Path:
        if not self.weights:
            raise SideError("This needs a trained yolo11n: give --weights, or include `run` on a GPU.")
        return self.weights.resolve()

    @cached_property
    def both_weights(self) -> tuple[Path, str]:
        """Our trained yolo11n, and the peer's with the same tensors."""
        classes = self.ours("layers", weights=self.trained, output="layers.pt")
        self.peer("adopt", layers="layers.pt", classes=classes, weights="peer.pt")
        return self.trained, "peer.pt"

    def count(self, on_cpu: int, on_gpu: int, multiple_of: int = 1) -> int:
        return max(round((on_gpu if self.is_on_gpu else on_cpu) * self.scale / multiple_of), 1) * multiple_of

    def data_set(self, train: int, val: int = 8) -> Path:
        root = self.scratch / f"data-{train}-{val}"
        if not root.exists():
            workload.write_data_set(self.source, root, train, val)
        return root

    @contextmanager
    def attempting(self, work: str) -> Iterator[None]:
        """One failure, such as a GPU's running out of memory, must not cost the other rows."""
        try:
            yield
        except SideError as error:
            print(f"| {work} | failed | | |", flush=True)
            self.failures.append(f"{work}: {error}")


def spread(values: Sequence[float]) -> str:
    def short(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    return short(median(values)) + f" ({short(min(values))}–{short(max(values))})" * (len(values) > 1)


def row(work: str, ours: Sequence[float], other: Sequence[float] = (), less_is_better: bool = False) -> None:
    """Medians, with their ranges. The ratio's range sets each side's worst against the other's best."""
    ratio = ""
    if other:
        top, bottom = (other, ours) if less_is_better else (ours, other)
        ratio = f"{median(top) / median(bottom):.2f}×"
        if len(ours) > 1:
            ratio += f" ({min(top) / max(bottom):.2f}–{max(top) / min(bottom):.2f})"
    print(f"| {work} | {spread(ours)} | {spread(other) if other else ''} | {ratio} |", flush=True)
