"""Ultralytics' .pt files of YOLO11 and YOLOv8 detectors, as weights of our own parts.

The file's widths and depths choose one of our architectures. Every layer in the file is then held against
that model's, by class, wiring, settings and shape, so that no other network can pass for it.
"""

import math
import reprlib
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from openwater.errors import OpenwaterError
from openwater.inference.torch_archive import LONGEST_NAME, StandIn, TooLargeError, TorchArchive
from openwater.models.blocks.conv import ConvNorm
from openwater.models.blocks.pooling import SPPF
from openwater.models.blocks.psa import C2PSA, AttentionUnit, SelfAttention
from openwater.models.blocks.split import CSP, Bottleneck, SplitShell
from openwater.models.build import Architecture, build_detector
from openwater.models.contract import COARSEST_STRIDE
from openwater.models.heads.yolo import BINS

SUFFIX = ".pt"
DEFAULT_SIZE = 640  # of a model that was saved without the settings of its training
LARGEST_SCALE = 2  # of width and of depth; size x has 1.5 and 1
STOCK_MODULES = ("ultralytics.nn.modules.", "ultralytics.nn.tasks.", "torch.nn.modules.")
OTHER_TASKS = {
    "SegmentationModel": "segmentation",
    "PoseModel": "pose",
    "OBBModel": "oriented-box",
    "ClassificationModel": "classification",
    "RTDETRDetectionModel": "RT-DETR",
    "WorldModel": "YOLO-World",
    "YOLOEModel": "YOLOE",
}
OTHER_FAMILIES = {  # by a layer that YOLO11 and YOLOv8 lack
    "C3": "YOLOv5",
    "ConvTranspose2d": "YOLOv6",
    "RepNCSPELAN4": "YOLOv9",
    "SCDown": "YOLOv10",
    "A2C2f": "YOLO12",
}
CONV_ATTRIBUTES = ("kernel_size", "stride", "padding", "dilation", "groups", "padding_mode")
# The earliest releases did not store these, and had no other values.
IMPLIED_ATTRIBUTES = {"SPPF": {"n": 3, "add": False}}


class Imported(NamedTuple):
    architecture: Architecture
    classes: tuple[str, ...]
    image_size: int
    state: dict[str, Tensor]  # by our names, in fp32


class _UnsupportedError(Exception):
    """Its message completes a sentence that begins with the file's name."""


def is_ultralytics_file(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def import_weights(path: Path) -> Imported:
    try:
        with zipfile.ZipFile(path) as file:
            return _import(TorchArchive(file))
    except _UnsupportedError as error:
        raise OpenwaterError(
            f"{path} {error}. Of Ultralytics' models, unmodified YOLO11 and YOLOv8 detectors load here. "
            "To score another, give its COCO results to `openwater evaluate predictions=FILE`."
        ) from None
    except TooLargeError as error:
        raise OpenwaterError(f"{path} has {error}, which is more than any YOLO has.") from None
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError),
        *(ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError),
    ) as error:
        raise OpenwaterError(f"{path} is damaged or is not a model that Ultralytics saved.") from error


def _import(archive: TorchArchive) -> Imported:
    model = _stored_detector(archive.contents)
    layers = list(_children(_at(model, "model")).values())
    _refuse_other_families(layers)
    architecture, classes = _architecture(layers), _class_names(model)
    with torch.device("meta"):  # nothing is allocated on the file's word alone
        detector = build_detector(architecture, len(classes))

    names, state = {module: name for name, module in detector.named_modules()}, {}
    for module, stored, place in _pairs(_describe_detector(detector), _at(model, "model")):
        tensors = stored.state["_parameters"] | stored.state["_buffers"]
        wanted = module.state_dict()
        if extra := [name for name, tensor in tensors.items() if tensor is not None and name not in wanted]:
            raise _UnsupportedError(f"has an extra {extra[0]} at {place}")
        for name, like in wanted.items():
            tensor = archive.tensor(tensors[name])
            if tensor.shape != like.shape:
                raise _UnsupportedError(
                    f"has a {name} of shape {list(tensor.shape)} at {place}, in place of {list(like.shape)}"
                )
            if not tensor.isfinite().all():
                raise OpenwaterError(
                    f"{archive.archive.filename} has values that are not finite at {place}: "
                    "its training diverged, or they overflowed half precision."
                )
            state[f"{names[module]}.{name}"] = tensor.to(like.dtype).contiguous()
    return Imported(architecture, classes, _image_size(archive.contents, model), state)


def _stored_detector(checkpoint: Any) -> StandIn:
    """During training a checkpoint has the EMA, which is what is validated. At the end that is the model."""
    model = (checkpoint.get("ema") or checkpoint.get("model")) if isinstance(checkpoint, dict) else checkpoint
    if not isinstance(model, StandIn):
        raise _UnsupportedError("holds no whole model. A state dict alone has no architecture or classes")
    if task := OTHER_TASKS.get(_kind(model)):
        raise _UnsupportedError(f"holds a model of another kind: {task}")
    if model.name.startswith("models."):
        raise _UnsupportedError("holds a model from the YOLOv5 repository or a descendant, such as YOLOv7")
    if _kind(model) != "DetectionModel":
        raise _UnsupportedError(f"holds a {_kind(model)}")
    return model


def _refuse_other_families(layers: list[StandIn]) -> None:
    kinds, head = [_kind(layer) for layer in layers], _children(layers[-1])
    for kind in kinds:
        if kind in OTHER_FAMILIES:
            raise _UnsupportedError(f"has the {kind} layers of {OTHER_FAMILIES[kind]}")
    if kinds[-1] == "Detect" and "one2one_cv2" in head:
        raise _UnsupportedError("has the end-to-end head of YOLO26")
    known = {"Conv", "C2f", "C3k2", "SPPF", "C2PSA", "Upsample", "Concat", "Detect"}
    if others := [kind for kind in dict.fromkeys(kinds) if kind not in known]:
        raise _UnsupportedError(f"has layers that YOLO11 and YOLOv8 lack: {', '.join(others[:5])}")


def _architecture(layers: list[StandIn]) -> Architecture:
    """As conf/model/ has it for this scale."""
    kinds, head = [_kind(layer) for layer in layers], layers[-1]
    is_yolo11 = "C3k2" in kinds
    if (bands := _at(layers[0], "conv").state["in_channels"]) != 3:
        raise _UnsupportedError(f"takes pictures of {int(bands)} bands, and not RGB")
    pooling_at, finest = 9, 5 - kinds.count("Upsample")
    levels = list(range(finest, finest + len(head.state["f"])))
    if kinds[pooling_at : pooling_at + 1] != ["SPPF"] or not 2 <= finest <= levels[-1] <= 5:
        raise _UnsupportedError("has its layers in another order, or levels outside P2 to P5")

    width = _width(layers[0]) / 64
    depth = round(len(_children(_at(layers[4], "m"))) / (2 if is_yolo11 else 6), 2)
    max_channels = min(round(_width(_at(layers[pooling_at], "cv2")) / width), 1024)
    if not 0 < width <= LARGEST_SCALE or not 0 < depth <= LARGEST_SCALE:
        raise _UnsupportedError(f"has a width of {width:g} and a depth of {depth:g}")
    family = _part(
        "C3k2Family" if is_yolo11 else "C2fFamily", width=width, depth=depth, max_channels=max_channels
    )
    architecture = {
        "backbone": _part("Yolo11Backbone" if is_yolo11 else "Yolov8Backbone", family=family),
        "pooling": _part("SPPF"),
        "neck": _part("PAN", levels=levels, family=family),
        "head": _part("YoloHead", separable=_kind(_at(head, "cv3.0.0")) == "Sequential", nms_iou=0.7),
    }
    if _kind(_at(layers[pooling_at], "cv1.act")) == "Identity":  # as some releases of 8.4 build it
        architecture["pooling"]["linear_entry"] = True
    # Many classes widen the class branches. They keep that width when they are fine-tuned on fewer.
    class_width = _at(head, "cv3.0.2").state["in_channels"]
    if class_width > _width(_at(head, "cv2.0.0"), "in_channels"):
        architecture["head"]["min_class_width"] = class_width
    return architecture


def _part(name: str, **arguments: Any) -> dict[str, Any]:
    return {"_target_": f"openwater.parts.{name}", **arguments}


def _class_names(model: StandIn) -> tuple[str, ...]:
    """A name that recurs gets its number, since results and thresholds go by name."""
    stored = model.state["names"]
    names = [stored[number] for number in range(len(stored))]
    if not all(isinstance(name, str | int) and len(str(name)) <= LONGEST_NAME for name in names):
        raise TypeError("a class name is a short text")
    classes: dict[str, None] = {}
    for number, name in enumerate(map(str, names)):
        classes[f"{name}_{number}" if name in classes else name] = None
    return tuple(classes)


def _image_size(checkpoint: Any, model: StandIn) -> int:
    settings = (isinstance(checkpoint, dict) and checkpoint.get("train_args")) or model.state.get("args")
    if isinstance(settings, StandIn):
        settings = settings.state
    size = (settings or {}).get("imgsz") or DEFAULT_SIZE
    sides = size if isinstance(size, list | tuple) else [size]
    side = COARSEST_STRIDE * math.ceil(max(map(int, sides)) / COARSEST_STRIDE)
    if side <= 0:
        raise ValueError("imgsz is positive")
    return side


def _kind(stored: StandIn) -> str:
    """The class's name. A class from elsewhere keeps its module, and so passes for no stock one."""
    return stored.name.rpartition(".")[2] if stored.name.startswith(STOCK_MODULES) else stored.name


def _children(stored: StandIn) -> dict[str, StandIn]:
    return dict(stored.state["_modules"])


def _at(stored: StandIn, path: str) -> StandIn:
    for name in path.split("."):
        if name not in _children(stored):
            raise _UnsupportedError(f"has a changed {_kind(stored)} layer, without its {name}")
        stored = _children(stored)[name]
    return stored


def _width(conv: StandIn, side: str = "out_channels") -> int:
    return int(_at(conv, "conv").state[side])


@dataclass
class _Layer:
    """What a file has where our model has `module`. A `_Layer` or a module describes each child."""

    kind: str
    attributes: dict[str, Any] = field(default_factory=dict)
    children: dict[str, Any] = field(default_factory=dict)
    module: nn.Module | None = None  # if it has tensors of its own


def _numbered(children: Sequence[Any] | nn.Sequential | nn.ModuleList) -> dict[str, Any]:
    return {str(number): child for number, child in enumerate(children)}


def _describe_detector(detector: Any) -> _Layer:
    """The file lists layers in one row. Each reads those at the positions `f`, where −1 is the one before."""
    layers: list[_Layer] = []

    def add(layer: _Layer, inputs: int | list[int] = -1) -> int:
        layer.attributes["f"] = inputs
        layers.append(layer)
        return len(layers) - 1

    latest = {}  # the position of each level's last map
    for level, stage in detector.backbone.stages.items():
        for module in stage:
            latest[int(level)] = add(_describe(module))
    for node in (*detector.neck.top_down, *detector.neck.bottom_up):
        add(_describe(node.resize))
        add(_Layer("Concat", {"d": 1}), [-1, latest[node.level]])
        latest[node.level] = add(_describe(node.block))
    head = detector.head
    expectation = _Layer("DFL", children={"conv": _Layer("Conv2d", {"in_channels": BINS})})
    branches = {"cv2": head.box_branches, "cv3": head.class_branches, "dfl": expectation}
    add(_Layer("Detect", children=branches), [latest[level] for level in head.levels])
    return _Layer("Sequential", children=_numbered(layers))


def _describe(module: nn.Module) -> _Layer:
    kind = type(module).__name__
    match module:
        case nn.Conv2d():
            return _Layer(kind, {name: getattr(module, name) for name in CONV_ATTRIBUTES}, module=module)
        case nn.BatchNorm2d():
            return _Layer(kind, {"eps": module.eps}, module=module)
        case nn.Upsample():
            return _Layer("Upsample", {"scale_factor": 2, "mode": "nearest"})
        case nn.Sequential():
            return _Layer("Sequential", children=_numbered(module))
        case nn.ModuleList():
            return _Layer("ModuleList", children=_numbered(module))
        case ConvNorm():
            return _Layer("Conv", children={"conv": module.conv, "bn": module.norm, "act": module.activation})
        case Bottleneck():
            return _Layer(kind, {"add": module.shortcut}, {"cv1": module.layers[0], "cv2": module.layers[1]})
        case SplitShell() | C2PSA():
            return _Layer(kind, children={"cv1": module.split, "cv2": module.merge, "m": module.units})
        case CSP():
            entry, units = module.deep[0], module.deep[1:]
            return _Layer(
                "C3k", children={"cv1": entry, "cv2": module.direct, "cv3": module.merge, "m": units}
            )
        case SPPF():
            pool = _Layer("MaxPool2d", {"kernel_size": 5, "stride": 1, "padding": 2})
            children = {"cv1": module.reduce, "cv2": module.merge, "m": pool}
            return _Layer(kind, {"n": 3, "add": False}, children)
        case AttentionUnit():
            return _Layer("PSABlock", {"add": True}, {"attn": module.attention, "ffn": module.feed_forward})
        case SelfAttention():
            attributes = {"num_heads": module.heads, "key_dim": module.key_width}
            children = {"qkv": module.qkv, "proj": module.project, "pe": module.position}
            return _Layer("Attention", attributes, children)
    return _Layer(kind)  # an activation


def _pairs(layer: _Layer, stored: StandIn, place: str = "model") -> Iterator[tuple[nn.Module, StandIn, str]]:
    """Each of our modules that has tensors, with the file's. Our model bounds how deep this goes."""
    kind, children = _kind(stored), _children(stored)
    if {"DWConv": "Conv"}.get(kind, kind) != layer.kind:
        raise _UnsupportedError(f"has a {kind} at {place}, in place of a {layer.kind}")
    if layer.kind == "Conv" and "bn" not in children:
        raise _UnsupportedError("was saved after its batch norms were fused. Give the file from its training")
    for name, value in layer.attributes.items():
        found = stored.state.get(name, IMPLIED_ATTRIBUTES.get(kind, {}).get(name))
        if found != value:
            raise _UnsupportedError(f"has {name}={reprlib.repr(found)} at {place}, in place of {value}")
    if extra := [name for name in children if name not in layer.children]:
        raise _UnsupportedError(f"has an extra {_kind(children[extra[0]])} at {place}.{extra[0]}")
    if layer.module:
        yield layer.module, stored, place
    elif layer.kind != "Conv2d" and (own := list(stored.state["_parameters"])):
        raise _UnsupportedError(f"has an extra {own[0]} at {place}")
    for name, child in layer.children.items():
        described = child if isinstance(child, _Layer) else _describe(child)
        yield from _pairs(described, _at(stored, name), f"{place}.{name}")
