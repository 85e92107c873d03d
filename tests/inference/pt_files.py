"""Files laid out as Ultralytics' are, made from our own models. benchmarks/same_boxes.py checks real ones."""

import copy
import sys
from functools import cache
from types import ModuleType
from unittest.mock import patch

import torch
from torch import nn

BLOCKS = "ultralytics.nn.modules.block"
CHILDREN = {  # ours → theirs
    "ConvNorm": ("Conv", {"conv": "conv", "norm": "bn", "activation": "act"}),
    "C2f": ("C2f", {"split": "cv1", "merge": "cv2", "units": "m"}),
    "C3k2": ("C3k2", {"split": "cv1", "merge": "cv2", "units": "m"}),
    "C2PSA": ("C2PSA", {"split": "cv1", "merge": "cv2", "units": "m"}),
    "SPPF": ("SPPF", {"reduce": "cv1", "merge": "cv2"}),
    "Bottleneck": ("Bottleneck", {"layers.0": "cv1", "layers.1": "cv2"}),
    "CSP": ("C3k", {"deep.0": "cv1", "direct": "cv2", "merge": "cv3"}),
    "AttentionUnit": ("PSABlock", {"attention": "attn", "feed_forward": "ffn"}),
    "SelfAttention": ("Attention", {"qkv": "qkv", "project": "proj", "position": "pe"}),
}
# What each Concat and the head read, as real files have it.
WIRING = {"Yolo11Backbone": ([6, 4, 13, 10], [16, 19, 22]), "Yolov8Backbone": ([6, 4, 12, 9], [15, 18, 21])}
_classes = []


@cache
def _class(name, module):
    _classes.append(type(name, (nn.Module,), {"__module__": module}))
    return _classes[-1]


def layer(name, module=BLOCKS, **attributes):
    made = _class(name, module)()
    for key, value in attributes.items():
        setattr(made, key, value)
    return made


def translate(ours):
    kind = type(ours).__name__
    if isinstance(ours, nn.Sequential):
        return nn.Sequential(*map(translate, ours))
    if isinstance(ours, nn.ModuleList):
        return nn.ModuleList(map(translate, ours))
    if kind == "NearestUpsample":
        return nn.Upsample(scale_factor=2.0)
    if kind not in CHILDREN:
        return copy.deepcopy(ours)
    name, children = CHILDREN[kind]
    theirs = layer(name, **{new: translate(ours.get_submodule(old)) for old, new in children.items()})
    if kind == "SPPF":
        theirs.m = nn.MaxPool2d(5, 1, 2)
    elif kind == "CSP":
        theirs.m = translate(ours.deep[1:])
    elif kind == "SelfAttention":
        theirs.num_heads, theirs.key_dim = ours.heads, ours.key_width
    elif kind in ("Bottleneck", "AttentionUnit"):
        theirs.add = getattr(ours, "shortcut", True)
    return theirs


def as_theirs(detector, names):
    laterals, outputs = WIRING[type(detector.backbone).__name__]
    layers = [translate(module) for stage in detector.backbone.stages.values() for module in stage]
    for node, lateral in zip([*detector.neck.top_down, *detector.neck.bottom_up], laterals, strict=True):
        layers += [translate(node.resize), layer("Concat", d=1, f=[-1, lateral]), translate(node.block)]
    head, dfl = detector.head, layer("DFL", conv=nn.Conv2d(16, 1, 1, bias=False))
    branches = {"cv2": translate(head.box_branches), "cv3": translate(head.class_branches)}
    layers.append(layer("Detect", **branches, dfl=dfl, f=outputs))
    for one in layers:
        one.f = getattr(one, "f", -1)
    names = dict(enumerate(names))
    return layer("DetectionModel", "ultralytics.nn.tasks", model=nn.Sequential(*layers), names=names)


def save(path, protocol=2, **checkpoint):
    """The made-up modules exist only while the file is written."""
    modules = {}
    for made in _classes:
        parts = made.__module__.split(".")
        for count in range(1, len(parts) + 1):
            name = ".".join(parts[:count])
            modules.setdefault(name, ModuleType(name))
        setattr(modules[made.__module__], made.__name__, made)
    with patch.dict(sys.modules, modules):
        torch.save(checkpoint, path, pickle_protocol=protocol)
    return path


def write(path, detector, names, image_size=96):
    """As at the end of training: in half precision, and without the EMA and the optimiser."""
    return save(path, model=as_theirs(detector, names).half(), ema=None, train_args={"imgsz": image_size})
