"""Weights, ONNX files and OpenVINO models behind one call: letterboxed bytes → boxes and scores."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from openwater.building import build
from openwater.data.framing import Framing
from openwater.data.views import inputs_at_once
from openwater.errors import OpenwaterError
from openwater.extras import require
from openwater.hardware import PRECISIONS, choose_device, device_name
from openwater.inference.export_card import INPUT, OUTPUTS, ExportCard
from openwater.inference.half_precision import native_precision, passes_check, redoing_overflows
from openwater.inference.replay import ReplayedNetwork
from openwater.inference.stored_code import code_as_trained
from openwater.inference.ultralytics_weights import is_ultralytics_file
from openwater.inference.weights import (
    BEST_WEIGHTS,
    METADATA_KEY,
    ModelCard,
    check_trusted_targets,
    load_weights,
)
from openwater.models.build import without_own_losses
from openwater.models.contract import Head
from openwater.models.deployed import DTYPES, Forward, Network, Outputs, explaining_lack_of_memory
from openwater.models.detector import Detector

log = logging.getLogger(__name__)

ONNX_MODEL, OPENVINO_MODEL = "model.onnx", "model.xml"
SHAPES_KEPT = 16  # of the forms that are compiled for one input shape
OPENVINO_TYPES = {"fp32": "f32", "fp16": "f16", "bf16": "bf16"}

Precision = str | int | None  # "auto" is half precision where that passes a check, and None is fp32
CudaGraph = bool | Literal["auto"]


class Runtime(ABC):
    card: ModelCard
    head: Head  # for its post-processing
    description: str
    precision = "fp32"  # in which it computes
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
        precision: Precision = None,
        cuda_graph: CudaGraph = False,
    ) -> None:
        if cuda_graph not in (True, False, "auto"):
            raise OpenwaterError(f"cuda_graph is true, false or auto, not {cuda_graph}.")
        if cuda_graph is True and device.type != "cuda":
            raise OpenwaterError("cuda_graph=true needs a GPU from NVIDIA.")
        self.detector, self.card, self.device = detector, card, device
        self.precision = self._checked_precision() if precision == "auto" else _named_precision(precision)
        self.network = self._network_in(self.precision)
        self.head = self.network.detector.head
        self.description = f"{device_name(device)}, {self.precision}"
        if cuda_graph is True:
            self.description += ", CUDA graph"
        self._forward = self._uploading(self.network)
        if cuda_graph and device.type == "cuda":
            self._forward = ReplayedNetwork(self.network, device, is_required=cuda_graph is True)
        if self.precision == "fp16":
            self._forward = redoing_overflows(self._forward, self._uploading(self._network_in("fp32")))

    @torch.inference_mode()
    @explaining_lack_of_memory()
    def __call__(self, images: Tensor) -> Outputs:
        return self._forward(images)

    def _network_in(self, precision: str) -> Network:
        return Network(self.detector, precision).to(self.device)

    def _uploading(self, network: Network) -> Forward:
        device = self.device
        return lambda images: network(images.to(device))

    def _checked_precision(self) -> str:
        """The check runs on copies of its own, so a part that keeps state never sees the probe."""
        if (native := native_precision(self.device)) == "fp32":
            return native
        half, full = (self._uploading(self._network_in(precision)) for precision in (native, "fp32"))
        return native if passes_check(native, half, full) else "fp32"


def _named_precision(precision: Precision) -> str:
    if (name := PRECISIONS.get(str(precision or "fp32"))) not in DTYPES:
        raise OpenwaterError(f"precision is auto, fp32, fp16 or bf16, not {precision}.")
    return str(name)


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
        self.precision = export.precision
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

    def __init__(self, path: Path, trust: Collection[str] = (), precision: Precision = None) -> None:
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
        self._compiling = threading.Lock()
        self._request = lru_cache(SHAPES_KEPT * self.threads)(  # one for each calling thread
            lambda form, _: self._compiled(*form).create_infer_request()
        )
        computed = self._choose_precision(precision)
        self._forward: Forward = partial(self._infer, computed)
        if computed == "fp16":
            self._forward = redoing_overflows(self._forward, partial(self._infer, "fp32"))
        if self.export.precision != "int8":  # an fp16 export only stores its weights so
            self.precision = computed
        if computed != "fp32":
            self.description = f"{device_name(self.device)}, OpenVINO, {computed}"

    def __call__(self, images: Tensor) -> Outputs:
        return self._forward(images)

    def _choose_precision(self, precision: Precision) -> str:
        """OpenVINO itself keeps what follows the last weighted layer, which is box decoding, in fp32."""
        wanted = "auto" if precision == "auto" else _named_precision(precision)
        if wanted == "fp32" or (wanted == "auto" and self.export.precision == "int8"):
            return "fp32"
        hint = openvino_core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
        native = next((name for name, own in OPENVINO_TYPES.items() if own == hint), "fp32")
        obstacle = None
        if self.export.precision == "int8":
            obstacle = "this export is in int8"
        elif wanted not in ("auto", native):
            obstacle = f"OpenVINO does not compute in {wanted} on this CPU"
        elif native != "fp32" and any(node.get_type_name() == "GridSample" for node in self.model.get_ops()):
            obstacle = f"OpenVINO would round this model's sampling grids to {native}"
        if obstacle and wanted != "auto":
            raise OpenwaterError(f"precision={wanted} cannot be used, since {obstacle}.")
        if obstacle:
            log.info(f"Computing in fp32, since {obstacle}.")
            return "fp32"
        if wanted != "auto" or native == "fp32":
            return native
        half, full = (partial(self._infer, name) for name in (native, "fp32"))
        passes = passes_check(native, half, full, self.input_size)
        self._request.cache_clear()
        self._compiled.cache_clear()
        return native if passes else "fp32"

    def _infer(self, precision: str, images: Tensor) -> Outputs:
        callers = max(self.threads // torch.get_num_threads(), 1)
        with self._compiling:  # or threads that start together would each compile a model of their own
            request = self._request((images[:1].shape, callers, precision), threading.get_ident())
        results = [request.infer(image.numpy()) for image in images.split(1)]
        boxes, scores = (torch.cat([torch.from_numpy(one[name]) for one in results]) for name in OUTPUTS)
        return boxes, scores

    def _compile(self, shape: torch.Size, callers: int, precision: str) -> Any:
        model = self.model.clone()
        model.reshape(list(shape))
        settings = {
            "INFERENCE_PRECISION_HINT": OPENVINO_TYPES[precision],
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
    precision: Precision = None,
    cuda_graph: CudaGraph = False,
) -> Runtime:
    """Exported models run on the CPU unless `device` says otherwise."""
    file, trust = model_file(path), [trust] if isinstance(trust, str) else trust
    suffix = file.suffix.lower()
    if is_ultralytics_file(file) and precision == "auto":
        precision = "fp32"  # as Ultralytics predicts, so that the boxes are the same
    if suffix not in (".onnx", ".xml"):
        return TorchRuntime(*load_weights(file, trust), choose_device(device), precision, cuda_graph)
    if cuda_graph not in (False, "auto"):
        raise OpenwaterError(f"cuda_graph is for weights. {file} runs as it was exported.")
    chosen = choose_device("cpu" if device == "auto" else device)
    if suffix == ".onnx":
        if chosen.type == "mps":
            raise OpenwaterError("ONNX models run on the CPU or an NVIDIA GPU. For mps, use the weights.")
        runtime = OnnxRuntime(file, trust, chosen if chosen.type == "cuda" else None)
        if precision not in (None, "auto") and _named_precision(precision) != runtime.precision:
            raise OpenwaterError(f"{file} runs as it was exported, in {runtime.precision}.")
        return runtime
    if chosen.type != "cpu":
        raise OpenwaterError("OpenVINO models run on the CPU. For a GPU, use the weights or an ONNX export.")
    return OpenVinoRuntime(file, trust, precision)
