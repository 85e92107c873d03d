"""Weights, ONNX files and OpenVINO models behind one call: letterboxed bytes → boxes and scores."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from openwater.building import build
from openwater.data.framing import Framing
from openwater.data.views import inputs_at_once
from openwater.errors import OpenwaterError
from openwater.extras import require
from openwater.hardware import PRECISIONS, choose_device, device_name
from openwater.inference.export_card import INPUT, OUTPUTS, ExportCard
from openwater.inference.stored_code import code_as_trained
from openwater.inference.weights import (
    BEST_WEIGHTS,
    METADATA_KEY,
    ModelCard,
    check_trusted_targets,
    load_weights,
)
from openwater.models.build import without_own_losses
from openwater.models.contract import Head
from openwater.models.deployed import DTYPES, Network, explaining_lack_of_memory
from openwater.models.detector import Detector

ONNX_MODEL, OPENVINO_MODEL = "model.onnx", "model.xml"
SHAPES_KEPT = 8  # of the forms that are compiled or captured for one input shape

Outputs = tuple[Tensor, Tensor]


class Runtime(ABC):
    card: ModelCard
    head: Head  # for its post-processing
    description: str
    device = torch.device("cpu")
    input_size: tuple[int, int] | None = None  # (width, height), if it takes only one image of one size
    size_is_given = False  # the caller chose `image_size`, so even very large frames shrink to it

    @abstractmethod
    def __call__(self, images: Tensor) -> Outputs:
        """As `Network`. On a CPU, several threads may call it at once, each within torch's thread count."""

    @property
    def framing(self) -> Framing:
        frame_side = None if self.size_is_given else self.card.frame_side
        views, fixed = self.card.views, self.input_size
        if fixed and views.second_look:  # the network is given a shrunk copy of each view, and windows of it
            fixed = int(fixed[0] / views.first_pass), int(fixed[1] / views.first_pass)
        return Framing(self.card.image_size, views, frame_side, fixed)

    @property
    def batch_size(self) -> int:
        """On a CPU, larger batches only fall out of its caches."""
        if self.device.type == "cpu" or self.input_size:
            return 1
        return inputs_at_once((self.card.views.tile or self.card.image_size,) * 2)


class TorchRuntime(Runtime):
    def __init__(
        self,
        detector: Detector,
        card: ModelCard,
        device: torch.device,
        precision: str | int | None = None,
        cuda_graph: bool = False,
    ) -> None:
        precision = PRECISIONS.get(str(precision or "fp32"), str(precision))
        if precision not in DTYPES:
            raise OpenwaterError(f"precision is {' or '.join(DTYPES)}, not {precision}.")
        if cuda_graph and device.type != "cuda":
            raise OpenwaterError("cuda_graph=true needs a GPU from NVIDIA.")
        self.detector, self.card, self.device = detector, card, device
        self.network = Network(detector, precision).to(device)
        self.head = self.network.detector.head
        self.description = f"{device_name(device)}, {precision}"
        if cuda_graph:
            self.description += ", CUDA graph"
        self._captured = lru_cache(SHAPES_KEPT)(self._capture) if cuda_graph else None

    @torch.inference_mode()
    @explaining_lack_of_memory()
    def __call__(self, images: Tensor) -> Outputs:
        if not self._captured:
            return self.network(images.to(self.device))
        graph, inputs, (boxes, scores) = self._captured(images.shape)
        inputs.copy_(images)
        graph.replay()
        return boxes.clone(), scores.clone()

    def _capture(self, shape: torch.Size) -> tuple[torch.cuda.CUDAGraph, Tensor, Outputs]:
        inputs = torch.zeros(shape, dtype=torch.uint8, device=self.device)
        side, main = torch.cuda.Stream(self.device), torch.cuda.current_stream(self.device)
        side.wait_stream(main)
        with torch.cuda.stream(side):  # libraries set themselves up on a first call, which cannot be captured
            self.network(inputs)
        main.wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side):  # its own stream would be on the current device
            outputs = self.network(inputs)
        return graph, inputs, outputs


class ExportedRuntime(Runtime):
    def __init__(self, export: ExportCard, path: Path, engine: str, trust: Collection[str]) -> None:
        self.export, self.card, self.input_size = export, export.model, export.input_size
        architecture, _ = without_own_losses(self.card.architecture)
        head = check_trusted_targets(architecture["head"], trust)
        with code_as_trained(head, self.card.own_code, path, trust):
            make_head = build(head, _partial_=True)
        self.head = make_head(
            in_channels=export.head_channels, num_classes=len(self.card.classes), class_width=None
        )
        self.description = f"{device_name(self.device)}, {engine}, {export.precision}"


class OnnxRuntime(ExportedRuntime):
    def __init__(self, path: Path, trust: Collection[str] = (), gpu: torch.device | None = None) -> None:
        onnxruntime = require("onnxruntime")
        provider = "CUDAExecutionProvider" if gpu else "CPUExecutionProvider"
        if provider not in onnxruntime.get_available_providers():
            raise OpenwaterError("To run ONNX on a GPU, install onnxruntime-gpu in place of onnxruntime.")
        self.device = gpu or self.device
        self.provider_options = {"device_id": gpu.index or 0} if gpu else {}
        self.path, self.graph, self.provider = path, path.read_bytes(), provider
        self._session = cache(self._open)
        metadata = self._session(torch.get_num_threads()).get_modelmeta().custom_metadata_map
        super().__init__(ExportCard.from_metadata(metadata, path), path, "ONNX Runtime", trust)

    def __call__(self, images: Tensor) -> Outputs:
        boxes, scores = self._session(torch.get_num_threads()).run(OUTPUTS, {INPUT: images.cpu().numpy()})
        return torch.from_numpy(boxes), torch.from_numpy(scores)

    def _open(self, threads: int) -> Any:
        onnxruntime = require("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # errors arrive as exceptions
        options.intra_op_num_threads = threads
        # Threads that spin between calls would take the cores that decode the next frame.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            session = onnxruntime.InferenceSession(
                self.graph, options, [self.provider], [self.provider_options], enable_fallback=0
            )
        except Exception as error:  # its own kinds share no narrower base
            raise OpenwaterError(f"ONNX Runtime cannot load {self.path}: {error}") from error
        # A provider counts as available without its libraries, and the session then quietly takes the CPU.
        if self.provider not in session.get_providers():
            raise OpenwaterError(
                "ONNX Runtime cannot start CUDA. Install the onnxruntime-gpu that is built for torch's "
                "version of CUDA, or set device=cpu."
            )
        return session


class OpenVinoRuntime(ExportedRuntime):
    """Takes one image at a time, compiled for its shape, since OpenVINO optimises static shapes further."""

    def __init__(self, path: Path, trust: Collection[str] = ()) -> None:
        try:
            self.model = openvino_core().read_model(path)
        except RuntimeError as error:
            raise OpenwaterError(
                f"OpenVINO cannot load {path}. It is damaged, or its .bin file is not beside it."
            ) from error
        stored = (
            self.model.get_rt_info([METADATA_KEY]).value if self.model.has_rt_info([METADATA_KEY]) else {}
        )
        super().__init__(ExportCard.from_metadata(stored, path), path, "OpenVINO", trust)
        self.threads, self._compiled = torch.get_num_threads(), lru_cache(SHAPES_KEPT)(self._compile)
        self._request = lru_cache(SHAPES_KEPT * self.threads)(  # one for each calling thread
            lambda shape, callers, _: self._compiled(shape, callers).create_infer_request()
        )

    def __call__(self, images: Tensor) -> Outputs:
        callers = max(self.threads // torch.get_num_threads(), 1)
        request = self._request(images[:1].shape, callers, threading.get_ident())
        results = [request.infer(image.numpy()) for image in images.split(1)]
        boxes, scores = (torch.cat([torch.from_numpy(one[name]) for one in results]) for name in OUTPUTS)
        return boxes, scores

    def _compile(self, shape: torch.Size, callers: int) -> Any:
        model = self.model.clone()
        model.reshape(list(shape))
        # Left to itself it computes in bf16 where it can, which misplaces small boxes.
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": self.threads,
            "NUM_STREAMS": callers,
        }
        return openvino_core().compile_model(model, "CPU", settings)


@cache
def openvino_core() -> Any:
    core = require("openvino").Core()
    core.set_property({"ENABLE_MMAP": False})  # a mapped file could not be moved or replaced while in use
    return core


def model_file(path: Path) -> Path:
    """The folder of a run, or of an export, stands for the model in it."""
    inside = [path / name for name in (BEST_WEIGHTS, ONNX_MODEL, OPENVINO_MODEL)]
    for file in (path, *inside):
        if file.is_file():
            return file
    raise OpenwaterError(
        f"There is no model at {path}. Give a .safetensors, .pt, .onnx or .xml file, "
        "or the folder of a run or an export."
    )


def open_runtime(
    path: Path,
    trust: Collection[str] = (),
    device: str = "auto",
    precision: str | int | None = None,
    cuda_graph: bool = False,
) -> Runtime:
    """Exported models run on the CPU unless `device` says otherwise."""
    file, trust = model_file(path), [trust] if isinstance(trust, str) else trust
    suffix = file.suffix.lower()
    if suffix not in (".onnx", ".xml"):
        return TorchRuntime(*load_weights(file, trust), choose_device(device), precision, cuda_graph)
    if precision or cuda_graph:
        raise OpenwaterError(f"precision and cuda_graph are for weights. {file} runs as it was exported.")
    chosen = choose_device("cpu" if device == "auto" else device)
    if suffix == ".onnx":
        if chosen.type == "mps":
            raise OpenwaterError("ONNX models run on the CPU or an NVIDIA GPU. For mps, use the weights.")
        return OnnxRuntime(file, trust, chosen if chosen.type == "cuda" else None)
    if chosen.type != "cpu":
        raise OpenwaterError("OpenVINO models run on the CPU. For a GPU, use the weights or an ONNX export.")
    return OpenVinoRuntime(file, trust)
